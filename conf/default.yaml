# What memscope runs without -c. Any description that leaves out a list takes it from here.

# A source does nothing in a program that lacks its library.
sources:
  - acl
  - runtime
  - atb
  - mstx
  - torch
  - heap: {sample: 64KiB}
  - resident

analyzers:
  - leak
  - decompose
  - inefficiency
  - oom
  - cache
  - allocator

sinks:
  - protobuf
  - html
