sinks: [csv]
