description: Plan, edit and review in turn, seven steps each, four times over
system: 7000
result: 1150
tools:
  files: {count: 3}
  plan: {count: 3}
  edit: {count: 3}
  review: {count: 3}
repeat: 4
stretches:
  - {tools: [files, plan], steps: 7}
  - {tools: [files, edit], steps: 7, mid_loop: true}
  - {tools: [files, review], steps: 7, mid_loop: true}
