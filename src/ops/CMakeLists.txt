convoy_module(ops
  SOURCES activation.cpp augment.cpp axis_mix.cpp batch_norm.cpp conv.cpp conv_folding.cpp conv_products.cpp
          conv_runs.cpp dense.cpp dropout.cpp elementwise.cpp functor.cpp fusion.cpp group_norm.cpp
          images.cpp layout.cpp loss.cpp noise.cpp norm_rectify.cpp norm_relu_pool.cpp pool.cpp
          precision.cpp recurrent.cpp reduce.cpp reduce_tree.cpp residual.cpp shapes.cpp
          softmax_tiles.cpp tokens.cpp unpacking.cpp update_rules.cpp
  USES graph kernels)
