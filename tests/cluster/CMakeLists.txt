convoy_tests(cluster
  SOURCES chain_test.cpp lock_test.cpp request_test.cpp scheduler_test.cpp
  USES cluster)
