# What `memscope whatif` and `memscope fit` run. Their flags are options of the first analyzer.

analyzers:
  - allocator:
      print: true
      history: 16000000

sinks:
  - html
