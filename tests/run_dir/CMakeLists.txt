convoy_tests(run_dir USES run_dir)
