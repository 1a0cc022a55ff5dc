# What `memscope compare` runs on each side. It compares the findings on owners and parts.

sources: []

analyzers:
  - decompose: {top: 1000000, top_modules: 1000000}

sinks: []
