description: A destructive tool, offered only after a person has thought it over
tools:
  files: {count: 8}
  deploy: {count: 2, tokens: 250}
stretches:
  - {tools: [files], steps: 15}
  - {tools: [files, deploy], steps: 4, pause: 84}  # The median human pause in published runs.
  - {tools: [files], steps: 12}
  - {tools: [files, deploy], steps: 4, pause: 1236}  # Their 90th percentile.
  - {tools: [files], steps: 5}
