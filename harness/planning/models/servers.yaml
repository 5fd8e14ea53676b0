# The providers that serve another vendor's API, and their differences from it. docs/reference/providers.md explains the keys.
# These rules apply in order, after those in capabilities.yaml. A rule with a `url` adds a provider.

# Provider names used by other libraries. Matching ignores case, and treats "_" as "-".
aliases:
  claude: anthropic
  google: gemini
  google-ai: gemini
  google-gla: gemini
  google-genai: gemini
  openai-responses: openai
  openai-compatible: openai-chat
  grok: xai
  x-ai: xai
  mistralai: mistral
  moonshot: kimi
  moonshotai: kimi
  together-ai: together
  togetherai: together
  fireworks-ai: fireworks
  z-ai: zai
  ollama-chat: ollama
  hosted-vllm: vllm
  llamacpp: llama-cpp
  llama.cpp: llama-cpp

# Error hints for names that are not providers. Cloud platforms require an SDK client, which holds the credentials.
hints:
  azure: &azure Write "openai:DEPLOYMENT", and pass client=openai.AzureOpenAI(...).
  azure-openai: *azure
  bedrock: &bedrock Write "anthropic:MODEL", and pass client=anthropic.AnthropicBedrock(...).
  bedrock-converse: *bedrock
  vertex: &vertex >-
    Write "gemini:MODEL" with client=google.genai.Client(vertexai=True, ...), or "anthropic:MODEL" with
    client=anthropic.AnthropicVertex(...).
  vertex-ai: *vertex
  google-cloud: *vertex
  google-vertex: *vertex
  google-vertexai: *vertex
  litellm: Write "openai-chat:MODEL", and pass the proxy's base_url=.

rules:
  # An unknown server may forward a tool's schema to any vendor, or compile it into a grammar.
  - {provider: openai-chat, evidence: reported, date: 2027-01-02, quirks: {schemas: plain}}
  - {provider: openai-chat, platforms: [direct, azure], evidence: documented, date: 2027-01-02, strict: true, quirks: {schemas: openai}}
  - provider: openai-chat
    platforms: [cerebras, groq, mistral, openrouter, vllm, xai]
    evidence: reported  # Disabled automatically if rejected.
    date: 2027-01-02
    strict: true

  # Rules for open-weight model families, on any server
  - provider: openai-chat
    models: ["*mistral*", "*mixtral*", "*ministral*", "*magistral*", "*codestral*", "*devstral*", "*pixtral*"]
    evidence: reported
    date: 2027-01-02
    quirks: {assistant_after_results: true, call_id_length: 9}
  - provider: openai-chat
    models: ["*deepseek*", "*kimi*"]
    evidence: reported
    date: 2027-01-02
    quirks: {reasoning_with_calls: true}
  # OpenAI does not serve its open-weight models, so their list price belongs to another host.
  - {provider: openai, models: ["*gpt-oss*"], platforms: [direct, gateway], evidence: reported, date: 2027-01-02, price_source: null}
  - {provider: openai-chat, models: ["*gpt-oss*"], platforms: [direct, gateway], evidence: reported, date: 2027-01-02, price_source: null}

  # OpenRouter
  - provider: openrouter
    url: https://openrouter.ai/api/v1
    key_variable: OPENROUTER_API_KEY
    # Only its Messages endpoint forwards Claude's tool changes.
    routes:
      - {models: "anthropic/*", api: anthropic, without: /v1}
      - {models: "~anthropic/*", api: anthropic, without: /v1}
    evidence: documented
    date: 2027-01-02
    price_source: openrouter
  - provider: openai-chat
    platforms: [openrouter]
    evidence: documented
    date: 2027-01-02
    quirks: {named_choice: true, cost_in_dollars: true}
  - provider: anthropic
    platforms: [openrouter]
    evidence: reported  # Only tool changes by reference were measured, and a request may be routed to any cloud.
    date: 2027-01-02
    inline: false
    redefine: false
    turn_scoped: false
    effort_updates: false
    diagnostics: false
    prewarm: false
    expiry_certain: false
    long_write: 2
  - provider: openai-chat
    models: ["anthropic/*", "~anthropic/*"]
    platforms: [openrouter]
    evidence: reported
    date: 2027-01-02
    breakpoints: true
    cache_min: 4096
    cache_ttl: 300
    long_ttl: 3600
    long_write: 2
    quirks: {cache_control: true}

  # Hosted servers
  - provider: baseten
    url: https://inference.baseten.co/v1
    key_variable: BASETEN_API_KEY
    evidence: documented
    date: 2027-01-02
    price_source: baseten
    cache_slack: 256
    quirks: {named_choice: true, pdf: none}
  - provider: baseten
    models: [deepseek-ai/DeepSeek-V4.1-Flash, zai-org/GLM-5.3-Flash]
    platforms: [direct]
    evidence: reported
    date: 2027-01-02
    deferral: true
    reveal: true
    window: 1048000
    quirks: {tool_loading: reference}

  - provider: cerebras
    url: https://api.cerebras.ai/v1
    key_variable: CEREBRAS_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: cerebras
    quirks: {named_choice: true, pdf: none, extra_fields: [reasoning]}
  - {provider: cerebras, models: ["zai-glm*"], evidence: reported, date: 2027-01-07, quirks: {default_options: {clear_thinking: false}}}

  - provider: deepseek
    url: https://api.deepseek.com/v1
    key_variable: DEEPSEEK_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: deepseek
    cache_slack: 256
    quirks: {named_choice: true, pdf: none, extra_fields: [reasoning_content], reasoning_with_calls: true}
  - provider: deepseek
    models: [deepseek-flash, deepseek-v4-flash, deepseek-v4-pro]
    evidence: reported
    date: 2027-01-02
    window: 1000000
  - provider: deepseek
    models: ["deepseek-flash*", "deepseek-v4*"]
    evidence: reported
    date: 2027-01-07
    forced_choice: false
    forced_choice_options: {thinking: {type: disabled}}
  - {provider: deepseek, models: ["deepseek-reasoner*"], evidence: reported, date: 2027-01-07, forced_choice: false}
  # DeepSeek's Messages API, on which deepseek-flash reportedly takes `tool_addition`. A server that ignored
  # `defer_loading` would show withheld tools, so `native` and `deferral` are off until `harness probe` confirms them.
  - provider: deepseek-anthropic
    api: anthropic
    url: https://api.deepseek.com/anthropic
    key_variable: DEEPSEEK_API_KEY
    is_detected_by_host: false  # "anthropic:" with this URL keeps using ANTHROPIC_API_KEY.
    evidence: assumed
    date: 2027-01-07
    price_source: deepseek
    prefix_cache: true
    reasoning_survives: true
    breakpoints: false
    prewarm: false
    cache_ttl: null
    long_ttl: null
    expiry_certain: false
    cache_slack: 256
    bytes_per_token: 4
    forced_choice: false
    forced_choice_options: {thinking: {type: disabled}}
  - {provider: deepseek-anthropic, models: [deepseek-flash], evidence: assumed, date: 2027-01-07, window: 1000000}

  - provider: fireworks
    url: https://api.fireworks.ai/inference/v1
    key_variable: FIREWORKS_API_KEY
    evidence: assumed
    date: 2027-01-02
    price_source: fireworks
    cache_key_header: x-session-affinity
    quirks: {pdf: none}

  - provider: groq
    url: https://api.groq.com/openai/v1
    key_variable: GROQ_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: groq
    cache_slack: 256
    max_tools: 128
    quirks: {named_choice: true, pdf: none, extra_fields: []}

  - provider: kimi
    url: https://api.moonshot.ai/v1
    hosts: [api.moonshot.cn]
    key_variable: [MOONSHOT_API_KEY, MOONSHOTAI_API_KEY]
    evidence: reported
    date: 2027-01-02
    price_source: moonshotai
    cache_slack: 256
    quirks: {schemas: plain, pdf: none, extra_fields: [reasoning_content], reasoning_with_calls: true}
  - provider: kimi
    models: ["kimi-k2*", "kimi-latest*", "kimi-thinking*", "moonshot-v1*"]
    evidence: reported
    date: 2027-01-07
    forced_choice: false
  - provider: kimi
    models: [kimi-k3, kimi-k3.1-pro, kimi-k3.1-pro-highspeed]
    platforms: [direct]
    evidence: documented
    date: 2027-01-02
    native: true
    inline: true
    window: 1048576
    cache_ttl: 300
    long_ttl: 3600
    quirks: {tool_loading: system}

  - provider: mistral
    url: https://api.mistral.ai/v1
    key_variable: MISTRAL_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: mistral
    cache_key: true
    quirks:
      assistant_after_results: true
      call_id_length: 9
      named_choice: true
      pdf: document_url
      streams_usage_unasked: true
      extra_fields: []
  - provider: mistral
    models: [mistral-large-latest, mistral-medium-latest, mistral-small-latest]
    evidence: reported
    date: 2027-01-02
  - provider: mistral
    models: [mistral-large-latest]
    evidence: reported  # genai-prices resolves this alias to an older model.
    date: 2027-01-07
    price_model: mistral-large-4
    window: 1048576

  - provider: together
    url: https://api.together.xyz/v1
    hosts: [api.together.ai]
    key_variable: TOGETHER_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: together
    quirks: {named_choice: true, pdf: none}
  - {provider: together, models: ["deepseek-ai/deepseek-v4*"], evidence: reported, date: 2027-01-07, forced_choice: false}

  - provider: xai
    url: https://api.x.ai/v1
    key_variable: XAI_API_KEY
    evidence: documented
    date: 2027-01-02
    price_source: x-ai
    max_tools: 350
    cache_key_header: x-grok-conv-id
    quirks: {named_choice: true, pdf: none}
  - {provider: xai, models: [grok-4.7, grok-4.6, grok-4.5], evidence: reported, date: 2027-01-02, window: 500000}

  - provider: zai
    url: https://api.z.ai/api/paas/v4
    key_variable: ZAI_API_KEY
    evidence: reported
    date: 2027-01-02
    price_source: zai
    max_tools: 128
    quirks: {pdf: none}
  - provider: zai
    models: ["glm-5*", "glm-4.[5-7]*"]
    evidence: reported
    date: 2027-01-07
    # By default the server removes earlier turns' reasoning from the prompt, which invalidates the cache.
    quirks: {default_options: {thinking: {clear_thinking: false}}}

  # Self-hosted servers. They have no price unless a rule sets one.
  - provider: llama-cpp
    url: http://127.0.0.1:8080/v1
    url_variable: LLAMA_CPP_BASE_URL
    key_variable: LLAMA_API_KEY
    key_optional: true
    evidence: reported
    date: 2027-01-07
    # These are used only once the quirks `template_tools` and `tool_text` have been detected on the server.
    native: true
    inline: true
    redefine: true
    mask: true
    mask_added: true
    mask_keeps_cache: true
    grammar_mask: true
    adds_to_empty_list: false  # A chat template explains how to call a tool only if its list has one.
    quirks:
      pdf: none
      # Without this line, a small model calls the appended tool whatever the request.
      tool_text_footer: The other available tools still work. Choose the tool that best fits the request.

  - provider: ollama
    url: http://127.0.0.1:11434/v1
    url_variable: OLLAMA_BASE_URL
    hosts: [ollama.com]
    key_variable: OLLAMA_API_KEY
    key_optional: true
    evidence: reported
    date: 2027-01-02
    forced_choice: false  # The server ignores tool_choice and returns HTTP 200.
    truncates_prompts: true
    quirks: {pdf: none}

  # vLLM and SGLang silently drop a late tool that the version or the chat template does not support. So these rules set
  # only the wire format, which was read from their source, and `harness probe` enables the capabilities that use it.
  - provider: vllm
    url: http://127.0.0.1:8000/v1
    url_variable: VLLM_BASE_URL
    key_variable: VLLM_API_KEY
    <<: &gpu-server
      key_optional: true
      evidence: reported
      date: 2027-01-07
      adds_to_empty_list: false  # Calls are parsed only if the request has `tools`.
      quirks: {named_choice: true, pdf: none}
    forces_added: false
  - provider: sglang
    url: http://127.0.0.1:30000/v1
    url_variable: SGLANG_BASE_URL
    key_variable: SGLANG_API_KEY
    <<: *gpu-server
  - provider: vllm
    <<: &deepseek-v4 {models: ["*deepseek-v4*"], evidence: assumed, date: 2027-01-07, quirks: {tool_loading: developer}}
  - {provider: sglang, <<: *deepseek-v4}
  - provider: vllm
    <<: &glm-5 {models: ["*glm-5*"], evidence: assumed, date: 2027-01-07, quirks: {tool_loading: named_reference}}
  - {provider: sglang, <<: *glm-5}
  - {provider: sglang, models: ["*kimi-k3*"], evidence: assumed, date: 2027-01-07, quirks: {tool_loading: system}}
