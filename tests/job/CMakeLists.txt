convoy_tests(job SOURCES job_test.cpp USES job)
