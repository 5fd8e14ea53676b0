description: Eight forks of a 50,000-token parent, three steps each, each with a few of its tools
same_text: false
system: 44000
tools:
  workers: {count: 24}
stretches:
  - {tools: [workers], steps: 3}
  - {pick: {workers: 3}, steps: 3, forks: 8}
