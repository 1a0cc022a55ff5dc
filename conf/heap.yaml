# The default pipeline, but every call of malloc is traced, not a sample.
#   memscope -c heap -- ./app

sources:
  - acl
  - runtime
  - atb
  - mstx
  - torch
  - heap
  - resident
