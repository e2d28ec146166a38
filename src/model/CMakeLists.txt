convoy_module(model
  SOURCES builder.cpp layers.cpp model.cpp network.cpp optimizer.cpp
  USES job ops)
