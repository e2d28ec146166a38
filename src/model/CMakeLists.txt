convoy_module(model
  SOURCES adversary.cpp augment.cpp builder.cpp class_tasks.cpp conv_layers.cpp dense_layers.cpp
          feature_network.cpp gan.cpp images.cpp inpainting.cpp layers.cpp mapped_weights.cpp model.cpp
          network.cpp norm_layers.cpp optimizer.cpp pictures.cpp reconstruction_tasks.cpp
          resizing_layers.cpp sequence_layers.cpp task.cpp
  USES job ops)
