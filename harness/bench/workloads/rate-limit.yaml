description: A server of 25 tools is rate-limited, leaves in mid-loop and returns, four times
tools:
  files: {count: 6}
  server: {count: 25, tokens: 210}
repeat: 4
stretches:
  - {tools: [files, server], steps: 9, mid_loop: true}
  - {tools: [files], steps: 6, mid_loop: true, back_off: true}
