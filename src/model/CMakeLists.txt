convoy_module(model FOLDERS layers tasks tasks/common USES job ops)
