convoy_module(model USES job ops)
