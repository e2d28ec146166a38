convoy_module(model
  SOURCES augment.cpp builder.cpp images.cpp layers.cpp model.cpp network.cpp optimizer.cpp
  USES job ops)
