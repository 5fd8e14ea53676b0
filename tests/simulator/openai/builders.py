"""Builders of the parts of Responses requests."""

LONG_TEXT = "word " * 4000
CALL_ITEM = {"type": "function_call", "call_id": "c1", "name": "a", "arguments": "{}"}
OUTPUT_ITEM = {"type": "function_call_output", "call_id": "c1", "output": "ok"}


def build_tool(name, **extra):
    return {"type": "function", "name": name, "parameters": {"type": "object"}, "strict": False, **extra}


def build_message(text, role="user", **extra):
    return {"role": role, "content": [{"type": "input_text", "text": text, **extra}]}


def build_addition(name):
    return {"type": "additional_tools", "role": "developer", "tools": [build_tool(name)]}


def build_update(**tools):
    return {"type": "configuration_update", "tools": tools}


def build_allow_list(*names):
    tools = [{"type": "function", "name": name} for name in names]
    return {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": tools}}


def get_cached_tokens(response):
    return response.usage.input_tokens_details.cached_tokens


def replay_output(response):
    return [item.to_dict() for item in response.output]
