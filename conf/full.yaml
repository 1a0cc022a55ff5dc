# Tensor accesses and kernel launches as well, and every kind of output. It is the slowest
# pipeline and writes the most, so choose a few steps:
#   memscope -c full --steps 3-5 -- python train.py

capture:
  events: [alloc, free, launch, access]
  level: [op, kernel]

# The driver source times kernels on the device. It stands down for any other profiler.
sources:
  - acl
  - runtime
  - atb
  - mstx
  - torch
  - heap: {sample: 64KiB}
  - resident
  - driver

sinks:
  - chrome_json
  - csv
  - sqlite
  - snapshot
  - pprof
  - prometheus
  - protobuf
  - html
