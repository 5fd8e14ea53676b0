description: A catalog of 500 tools, used four at a time
tools:
  catalog: {count: 500, tokens: 210}
repeat: 10
stretches:
  - {pick: {catalog: 4}, steps: 4}
