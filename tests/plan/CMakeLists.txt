convoy_tests(plan SOURCES plan_test.cpp USES plan ops)
