convoy_module(eval USES exec eval_quality io_image PRIVATE convoy_kernels)
set_source_files_properties(stitcher.cpp PROPERTIES COMPILE_OPTIONS ${CONVOY_HOT_LOOP_LEVEL})
