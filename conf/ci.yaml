# A gate for CI: the status is 23 if the job leaks or runs out of memory.
#   memscope -c ci -- python train.py --max-steps 30

# To cap each pool's peak as well, add an item such as peak=8GiB.
fail_on: [leak, oom]

# The recording is all that is kept: `memscope replay` makes any other output from it.
sinks:
  - protobuf
