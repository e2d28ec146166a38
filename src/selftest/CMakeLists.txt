convoy_module(selftest
  SOURCES augment.cpp batch_norm.cpp elementwise.cpp images.cpp layout.cpp links.cpp loss.cpp
          op_trial.cpp pool.cpp products.cpp selftest.cpp trial.cpp updates.cpp windows.cpp
  USES ops)
