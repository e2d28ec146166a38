convoy_tests(io USES io_image)
