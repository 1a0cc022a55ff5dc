# The default pipeline, plus host memory: the malloc family and anonymous mmap.
#   memscope -c heap -- ./app

sources:
  - acl
  - runtime
  - atb
  - mstx
  - torch
  - heap
