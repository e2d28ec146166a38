convoy_module(plan
  SOURCES buckets.cpp exchange.cpp flat_layout.cpp plan.cpp program_plan.cpp sum_tree.cpp verify.cpp
          work.cpp
  USES graph)
