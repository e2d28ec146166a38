convoy_module(selftest USES ops)
