# What decided the place of each note and instruction in release 0.1.0. Never change this: version 1 journals did not
# store their placements, so these facts are part of their format.
- {provider: anthropic, <<: &nothing {system_messages: false, turn_scoped: false, mid_loop: true, notes: user,
                                      deferral: false, reasoning_survives: false}}
- provider: anthropic
  models: [claude-opus-5-6, claude-sonnet-5-6, claude-fable-5-2, claude-mythos-5-2, claude-fable-5-1, claude-mythos-5-1,
           claude-opus-5-5, claude-sonnet-5-5, claude-haiku-5-5, claude-fable-5, claude-mythos-5, claude-opus-5,
           claude-opus-4-8]
  system_messages: true
  turn_scoped: true
  deferral: true
- provider: anthropic
  models: [claude-fable-5, claude-mythos-5, claude-opus-5, claude-opus-4-8, claude-sonnet-5, claude-opus-4-7,
           claude-sonnet-4-6, claude-opus-4-6, claude-opus-4-5, claude-haiku-4-5]
  deferral: true
  reasoning_survives: true
- {provider: anthropic, models: [claude-fable-5-2, claude-mythos-5-2], platforms: [bedrock-mantle], system_messages: false}
- {provider: anthropic, models: [claude-mythos-5, claude-mythos-5-1], platforms: [bedrock], system_messages: false}

- {provider: openai, <<: *nothing, system_messages: true, notes: system}
- provider: openai
  models: [gpt-6.1-sol, gpt-6.1-terra, gpt-6-astra, gpt-6-sol, gpt-6-luna, gpt-5.6, gpt-5.6-sol, gpt-5.6-terra,
           gpt-5.6-luna, gpt-5.5, gpt-5.5-pro, gpt-5.4, gpt-5.4-pro, gpt-5.4-mini, gpt-5.4-nano, gpt-5.3-codex, gpt-5.2,
           gpt-5.2-pro, gpt-5.1, gpt-4.1, gpt-4.1-mini, gpt-4o, gpt-4o-mini]
  reasoning_survives: true

- {provider: openai-chat, <<: *nothing, reasoning_survives: true}
- provider: openai-chat
  models: [gpt-6.1-terra, gpt-6-sol, gpt-6-luna, gpt-5.6, gpt-5.6-sol, gpt-5.6-terra, gpt-5.6-luna, gpt-5.5, gpt-5.4,
           gpt-5.4-mini, gpt-5.4-nano, gpt-5.2, gpt-5.1]
  platforms: [direct]
  system_messages: true

- {provider: gemini, <<: *nothing, notes: result, mid_loop: false, reasoning_survives: true}
- {provider: gemini, models: [gemini-4-hydrogen, gemini-4-neon, gemini-4-carbon, gemini-helium], system_messages: true}
- {provider: gemini, platforms: [vertex], system_messages: false}

- {platforms: [gateway], system_messages: false, deferral: false}
