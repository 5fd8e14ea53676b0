description: A long chat whose pauses follow published ones (median 1.4 minutes, 90th percentile 20 minutes)
result: 700
tools:
  base: {count: 6}
  mail: {count: 5}
  calendar: {count: 5}
repeat: 2
stretches:
  - {tools: [base], steps: 3, pause: 25}
  - {tools: [base, mail], steps: 3, pause: 84}
  - {tools: [base, mail], steps: 2, pause: 420}
  - {tools: [base, mail], steps: 3, pause: 15}
  - {tools: [base, calendar], steps: 3, pause: 1236}
  - {tools: [base, calendar], steps: 2, pause: 45}
  - {tools: [base, calendar], steps: 3, pause: 170}
  - {tools: [base], steps: 3, pause: 660}
  - {tools: [base], steps: 2, pause: 60}
