"""Builders of the parts of Messages requests."""

INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
THINKING_BINDING_BETA = "thinking-binding-controls-2026-08-01"
CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"
AUTO_CACHE = {"cache_control": {"type": "ephemeral"}}
LONG_TEXT = "word " * 4000


def build_tool(name, **extra):
    return {"name": name, "description": name, "input_schema": {"type": "object", "properties": {}}, **extra}


def build_user(*content):
    return {"role": "user", "content": [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]}


def build_assistant(text):
    return {"role": "assistant", "content": text}


def build_system(*content, **extra):
    return build_user(*content) | {"role": "system", **extra}


def build_tool_change(kind, name):
    return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}


def build_inline_addition(definition):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def build_breakpoint_text(text, ttl="5m"):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": ttl}}


def build_result(content="ok", **extra):
    return {"type": "tool_result", "tool_use_id": "t1", "content": content, **extra}


def replay_response(message):
    return build_assistant([block.to_dict() for block in message.content])


CALL_MESSAGE = build_assistant([{"type": "tool_use", "id": "t1", "name": "a", "input": {}}])
TOOLS = [build_tool("a"), build_tool("b", defer_loading=True)]
TOOL_REFERENCE = {"type": "tool_reference", "tool_name": "b"}
