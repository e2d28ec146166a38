convoy_module(device USES base)
