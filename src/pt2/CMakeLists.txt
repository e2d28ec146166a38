convoy_module(pt2 USES io)
