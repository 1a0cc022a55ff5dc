sinks: [sqlite]
