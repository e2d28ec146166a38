convoy_module(ops
  SOURCES activation.cpp augment.cpp batch_norm.cpp conv.cpp dense.cpp dropout.cpp elementwise.cpp
          fusion.cpp images.cpp layout.cpp loss.cpp pool.cpp reduce.cpp shapes.cpp update_rules.cpp
  USES graph kernels)
