"""Builders of the parts of Interactions requests."""

LONG_TEXT = "word " * 8000
PLACEHOLDER_THOUGHT = {"type": "thought", "signature": "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="}
CALL_STEP = {"type": "function_call", "id": "c1", "name": "a", "arguments": {}}
RESULT_STEP = {"type": "function_result", "call_id": "c1", "name": "a", "result": "ok"}
MODEL_STEP = {"type": "model_output", "content": [{"type": "text", "text": "ok"}]}


def build_tool(name, **properties):
    return {"type": "function", "name": name, "parameters": {"type": "object", "properties": properties}}


def build_user_step(text):
    return {"type": "user_input", "content": [{"type": "text", "text": text}]}


def build_allow_list(mode, *names):
    return {"generation_config": {"tool_choice": {"allowed_tools": {"mode": mode, "tools": list(names)}}}}


TOOL_CHANGE_STEP = {
    "type": "system_input",
    "added_tools": [build_tool("c")],
    "removed_tools": [{"type": "function", "name": "b"}],
}
