convoy_tests(ops SOURCES op_table_test.cpp USES model runtime engine_cpu)
