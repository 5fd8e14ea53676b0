# Model capabilities, by provider, platform and model. docs/reference/models.md explains the keys.
# Rules apply in order and later rules take precedence. A rule without `models` or `platforms` matches all of them.
# `evidence` is documented (by the vendor or its SDK), reported (by a user of the live API) or assumed.

names:
  anthropic:
    claims: '(^|[./])claude-'
    # Bedrock: us.anthropic.claude-opus-4-6-v1:0; Vertex: claude-haiku-4-5@20251001 or @default; dated: ...-20251001
    ignore: '^.*anthropic[./]|[-@]\d{8}|@default$|-v\d+(:\d+)?$'
  openai:
    claims: '^(gpt-|o\d|chatgpt-)'
    ignore: &gpt-suffixes '-(\d{4}-\d\d-\d\d|healthcare|law)$'
  openai-chat:
    ignore: *gpt-suffixes
  gemini:
    claims: '^(models/)?gemini-'
    ignore: '^models/|-\d{3}$|-cyber(-permissive)?$'

rules:
  # Claude
  - provider: anthropic
    evidence: documented
    date: 2027-01-02
    price_source: anthropic
    breakpoints: true
    cache_ttl: 300
    long_ttl: 3600
    expiry_certain: true
    prewarm: true
    bytes_per_token: 2.3
    quirks: {schemas: anthropic}
  - provider: anthropic
    models: [claude-opus-5-6, claude-sonnet-5-6]
    evidence: reported
    date: 2027-01-02
    <<: &claude-native
      <<: &claude
        prefix_cache: true
        deferral: true
        reveal: true
        diagnostics: true
        strict: true
        window: 1000000
      native: true
      native_removal: true
      inline: true
      redefine: true
      system_messages: true
      turn_scoped: true
      effort_updates: true
      cache_min: 512
    forced_choice: false
  - provider: anthropic
    models: [claude-opus-5-6, claude-sonnet-5-6]
    platforms: [direct]
    evidence: reported
    date: 2027-01-07
    quirks: {raised_strict_limits: true}
  - provider: anthropic
    models: ["~anthropic/claude-*-latest"]  # OpenRouter's alias for the newest model of a family.
    evidence: assumed
    date: 2027-01-07
    <<: *claude-native
    forced_choice: false
  - provider: anthropic
    models: [claude-fable-5-2, claude-mythos-5-2, claude-fable-5-1, claude-mythos-5-1, claude-opus-5-5, claude-sonnet-5-5]
    evidence: documented
    date: 2027-01-02
    <<: *claude-native
    forced_choice: false
  - provider: anthropic
    models: [claude-sonnet-5-5]
    evidence: reported  # It treats a system message as user text, and follows instructions better in the user turn.
    date: 2027-01-02
    system_messages: false
    turn_scoped: false
  - provider: anthropic
    models: [claude-haiku-5-5]
    evidence: documented
    date: 2027-01-02
    <<: *claude-native
    quirks: {close_results: true}  # It would read an instruction after a tool result as part of the result.
  - provider: anthropic
    models: [claude-fable-5, claude-mythos-5, claude-opus-5]
    evidence: documented
    date: 2027-01-02
    <<: *claude-native
    reasoning_survives: true
  - provider: anthropic
    models: [claude-fable-5, claude-mythos-5]
    evidence: documented
    date: 2027-01-02
    effort_updates: false
  - provider: anthropic
    models: [claude-opus-4-8]
    evidence: documented
    date: 2027-01-02
    <<: *claude-native
    reasoning_survives: true
    effort_updates: false
    cache_min: 1024
  - provider: anthropic
    models: [claude-sonnet-5]
    evidence: reported  # The vendor's documentation omits deferred tools for this model, but they work.
    date: 2027-01-02
    <<: *claude
    reasoning_survives: true
  - provider: anthropic
    models: [claude-opus-4-7]
    evidence: documented
    date: 2027-01-02
    <<: *claude
    reasoning_survives: true
    cache_min: 2048
  - provider: anthropic
    models: [claude-sonnet-4-6, claude-opus-4-6, claude-opus-4-5, claude-haiku-4-5]
    evidence: documented
    date: 2027-01-02
    <<: *claude
    reasoning_survives: true
    bytes_per_token: 3.4
    cache_min: 4096
  - {provider: anthropic, models: [claude-sonnet-4-6], evidence: documented, date: 2027-01-02, cache_min: 1024}
  - {provider: anthropic, models: [claude-opus-4-5, claude-haiku-4-5], evidence: documented, date: 2027-01-02, window: 200000}
  - provider: anthropic
    models: [claude-mythos-5]  # genai-prices lists neither this model nor claude-mythos-5-1.
    platforms: [direct]
    evidence: documented
    date: 2027-01-02
    price: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}
    long_write: 2
  - provider: anthropic
    models: [claude-mythos-5-1]
    platforms: [direct]
    evidence: documented
    date: 2027-01-02
    price: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}
    long_write: 2
  - provider: anthropic
    platforms: [bedrock, bedrock-mantle, vertex]
    evidence: documented
    date: 2027-01-02
    inline: false
    redefine: false
    diagnostics: false
  - {provider: anthropic, platforms: [bedrock], evidence: reported, date: 2027-01-07, turn_scoped: false}
  - {provider: anthropic, platforms: [bedrock-mantle], evidence: documented, date: 2027-01-02, effort_updates: false}
  - {provider: anthropic, platforms: [foundry], evidence: documented, date: 2027-01-02, diagnostics: false}
  - {provider: anthropic, platforms: [bedrock, bedrock-mantle], evidence: documented, date: 2027-01-02, price_source: aws}
  - provider: anthropic
    platforms: [vertex]
    evidence: documented
    date: 2027-01-07
    price_source: google
    host_price_factors: &vertex-regions {"*-aiplatform.googleapis.com": 1.1, "aiplatform.*.rep.googleapis.com": 1.1}
  - provider: anthropic
    models: [claude-fable-5-2, claude-mythos-5-2]
    platforms: [bedrock-mantle]
    evidence: documented
    date: 2027-01-02
    <<: &no-system-messages {native: false, system_messages: false, turn_scoped: false}
  - provider: anthropic
    models: [claude-mythos-5, claude-mythos-5-1]
    platforms: [bedrock]
    evidence: documented
    date: 2027-01-02
    <<: *no-system-messages

  # GPT on Responses
  - provider: openai
    evidence: documented
    date: 2027-01-02
    price_source: openai
    system_messages: true
    notes: system
    effort_mid_loop: false
    bytes_per_token: 5.8
    quirks: {schemas: openai, retell_mcp_results: true, replay_stale_reasoning: true}
  - provider: openai
    models: [gpt-6.3-astra, gpt-6.2-astra, gpt-6.2-sol]
    evidence: reported
    date: 2027-01-02
    <<: &gpt-breakpoints
      <<: &gpt
        prefix_cache: true
        native: true
        inline: true
        mask: true
        mask_keeps_cache: true
        cache_key: true
        strict: true
        window: 922000
      redefine: true  # OpenAI's own client redefines tools. Disabled automatically if rejected.
      mask_added: true
      quirks: {tool_search: true}  # The only mechanism whose added definitions were measured as cache reads.
      breakpoints: true
      diagnostics: true
      prewarm: true
      cache_ttl: 1800
      long_ttl: 43200
      long_write: 2.5
    effort_updates: true
  - provider: openai
    models: [gpt-6.1-sol, gpt-6.1-terra, gpt-6-astra, gpt-6-sol, gpt-6-luna, gpt-6-rosalind]
    evidence: reported
    date: 2027-01-02
    <<: *gpt-breakpoints
    effort_updates: true
    reasoning_survives: true
  - provider: openai
    models: [gpt-5.6, gpt-5.6-sol, gpt-5.6-terra, gpt-5.6-luna]
    evidence: reported
    date: 2027-01-02
    <<: *gpt-breakpoints
    reasoning_survives: true
  - provider: openai
    models: [gpt-5.5, gpt-5.5-pro, gpt-5.4, gpt-5.4-pro]
    evidence: reported
    date: 2027-01-02
    <<: &gpt-intervals
      <<: *gpt
      reasoning_survives: true
      cache_slack: 2048
  - provider: openai
    models: [gpt-5.4-mini, gpt-5.4-nano, gpt-5.3-codex, gpt-5.2, gpt-5.2-pro, gpt-5.1]
    evidence: reported
    date: 2027-01-02
    <<: *gpt-intervals
    window: 272000
  - provider: openai
    models: [gpt-6.2-cyber, gpt-6-cyber, gpt-5.6-cyber]
    evidence: assumed  # No source confirms cache breakpoints. A rejected tool change falls back to a rewrite.
    date: 2027-01-07
    <<: *gpt-intervals
  - {provider: openai, models: [gpt-5.6-cyber], evidence: reported, date: 2027-01-07, window: 272000}
  - provider: openai
    models: [gpt-4.1, gpt-4.1-mini, gpt-4o, gpt-4o-mini]
    evidence: assumed  # No report covers allowed_tools on these models. Disabled automatically if rejected.
    date: 2027-01-02
    <<: *gpt-intervals
    window: 1047576
  - {provider: openai, models: [gpt-4o, gpt-4o-mini], evidence: documented, date: 2027-01-02, window: 128000}
  - provider: openai
    platforms: [azure]
    evidence: assumed  # allowed_tools reportedly works, and is disabled if rejected. Native items are unverified.
    date: 2027-01-02
    price_source: azure
    native: false
    effort_updates: false
    diagnostics: false
    prewarm: false
    long_ttl: null

  # Chat Completions. Compatible servers silently ignore unsupported features, so they are enabled only on OpenAI's host.
  - provider: openai-chat
    evidence: reported
    date: 2027-01-02
    price_source: openai
    prefix_cache: true
    reasoning_survives: true
    reports_long_writes: false
    notes: result  # Inside a tool loop, small models reply to a notice in a user message and abandon the task.
  - {provider: openai-chat, platforms: [direct, azure], evidence: reported, date: 2027-01-02, cache_slack: 2048, notes: user}
  - provider: openai-chat
    models: [gpt-4.1, gpt-4.1-mini, gpt-4o, gpt-4o-mini]
    platforms: [direct, azure]
    evidence: reported
    date: 2027-01-02
    max_tools: 128
  - provider: openai-chat
    models: [gpt-6.1-terra, gpt-6-sol, gpt-6-luna, gpt-5.6, gpt-5.6-sol, gpt-5.6-terra, gpt-5.6-luna, gpt-5.5, gpt-5.4,
             gpt-5.4-mini, gpt-5.4-nano, gpt-5.2, gpt-5.1]
    platforms: [direct]
    evidence: reported
    date: 2027-01-02
    mask: true
    mask_keeps_cache: true
    system_messages: true
    max_tools: 128
  - {provider: openai-chat, platforms: [azure], evidence: documented, date: 2027-01-02, price_source: azure}

  # OpenAI's data residency hosts, on either API
  - models: ["gpt-5.4*", "gpt-5.5*", "gpt-5.6*", "gpt-6*"]
    platforms: [direct]
    evidence: reported
    date: 2027-01-07
    host_price_factors: {"*.api.openai.com": 1.1}

  # Gemini on Interactions
  - provider: gemini
    evidence: documented
    date: 2027-01-02
    price_source: google
    notes: result
    mid_loop: false
    forces_added: false
    quirks: {schemas: gemini}
    reasoning_survives: true  # Recorded on 3.x. Disabled automatically if a signature is rejected.
    max_tools: 512
    cache_min: 4096
    cache_slack: 2050
    bytes_per_token: 3.6
    window: 1048576
  - provider: gemini
    models: [gemini-4-hydrogen, gemini-4-neon, gemini-4-carbon]
    evidence: documented  # Except `reveal` (a synthetic tool search) and `redefine`, which are disabled if rejected.
    date: 2027-01-02
    <<: &gemini-native
      <<: &gemini {prefix_cache: true, mask: true}
      native: true
      native_removal: true
      inline: true
      redefine: true
      reveal: true
      system_messages: true
  - provider: gemini
    models: [gemini-helium, gemini-4-helium]
    evidence: assumed
    date: 2027-01-02
    <<: *gemini-native
    price_model: gemini-helium
  - provider: gemini
    models: [gemini-4-argon, gemini-3.8-flash, gemini-3.6-flash, gemini-flash-latest]
    evidence: documented
    date: 2027-01-02
    <<: *gemini
    reveal: true
  - provider: gemini
    models: [gemini-3.7-flash, gemini-3.5-flash, gemini-3.5-flash-lite, gemini-3.1-pro-preview,
             gemini-3.1-pro-preview-customtools, gemini-3.1-flash-lite, gemini-3-flash-preview,
             gemini-2.5-pro, gemini-2.5-flash, gemini-2.5-flash-lite, gemini-pro-latest, gemini-flash-lite-latest]
    evidence: documented
    date: 2027-01-02
    <<: *gemini
  - provider: gemini
    platforms: [vertex]
    evidence: reported
    date: 2027-01-02
    native: false
    system_messages: false
    reveal_beside_mcp: false
  - provider: gemini
    models: ["gemini-4-*", "gemini-helium*", "gemini-3.[5-8]-*", "gemini-3.1-flash-*", "gemini-flash-*latest"]
    platforms: [vertex]
    evidence: reported
    date: 2027-01-07
    host_price_factors: *vertex-regions

  # An unrecognised host may drop unknown fields and still return HTTP 200.
  - platforms: [gateway]
    evidence: reported
    date: 2027-01-02
    native: false
    reveal: false
    deferral: false
    mask: false
    system_messages: false
    turn_scoped: false
    effort_updates: false
    diagnostics: false
    prewarm: false
    cache_key: false
    strict: false
    expiry_certain: false
  - {provider: openai, platforms: [gateway], evidence: reported, date: 2027-01-02, breakpoints: false, long_ttl: null}
