"""The vendor JSON that several clients write by hand."""

KEY = "dummy"
MAX_TOKENS = 4096
MAX_STEPS = 100_000
BETAS = {"inline": ["inline-tools-2026-09-15"], "deferred": ["mid-conversation-tool-changes-2026-07-01"]}


def build_definition(api: str, tool: dict) -> dict:
    if api == "anthropic":
        return {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
    return {"type": "function", "function": tool} if api == "openai-chat" else {"type": "function", **tool}


def build_breakpoint(ttl: str) -> dict:
    return {"type": "ephemeral", "ttl": ttl}


def build_claude_options(job) -> dict:
    """Caching as Anthropic advises: a breakpoint on the system prompt, and an automatic one at the end."""
    system = [{"type": "text", "text": job.system, "cache_control": build_breakpoint(job.ttl)}]
    return {"max_tokens": MAX_TOKENS, "system": system, "cache_control": build_breakpoint(job.ttl)}


def build_gpt_system(job, kind: str = "input_text") -> list[dict]:
    """The system prompt with a breakpoint, without which one conversation cannot read it from another's cache."""
    return [{"type": kind, "text": job.system, "prompt_cache_breakpoint": {"mode": "explicit"}}]


def build_allow_list(api: str, names: list[str] | None) -> dict:
    """The request fields that restrict GPT or Gemini to some of the declared tools."""
    if not names:
        return {}
    if api == "gemini":
        return {"toolConfig": {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": names}}}
    tools = [{"type": "function", "name": name} for name in names]
    return {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": tools}}
