description: Five separate short conversations with one change each, and the same tools and system prompt
system: 5000
result: 400
tools:
  read: {count: 4}
  write: {count: 2}
conversations: 5
stretches:
  - {tools: [read], steps: 2}
  - {tools: [read, write], steps: 2, pause: 20}
