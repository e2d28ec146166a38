convoy_module(pt2 USES io_image)
