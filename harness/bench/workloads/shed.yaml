description: 55,000 tokens of tools are retracted for good, early in a long run
tools:
  files: {count: 6}
  setup: {count: 110, tokens: 500}
stretches:
  - {tools: [files, setup], steps: 4}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
  - {tools: [files], steps: 8}
