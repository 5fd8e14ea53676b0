description: The tools never change, so there is nothing to win
tools:
  files: {count: 12}
repeat: 2
stretches:
  - {tools: [files], steps: 15}
