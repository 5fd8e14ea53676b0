"""A hand-written tool loop for each API, around a `send(history)` that returns the reply as JSON data."""

import json


def _run_anthropic_calls(reply: dict, handle_call) -> tuple[list, list]:
    calls = [block for block in reply["content"] if block["type"] == "tool_use"]
    results = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": handle_call(**call["input"])} for call in calls
    ]
    answers = [{"role": "user", "content": results}] if results else []
    return [{"role": "assistant", "content": reply["content"]}], answers


def _run_responses_calls(reply: dict, handle_call) -> tuple[list, list]:
    return reply["output"], [
        {
            "type": "function_call_output",
            "call_id": item["call_id"],
            "output": handle_call(**json.loads(item["arguments"])),
        }
        for item in reply["output"]
        if item["type"] == "function_call"
    ]


def _run_chat_calls(reply: dict, handle_call) -> tuple[list, list]:
    message = reply["choices"][0]["message"]
    return [message], [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "content": handle_call(**json.loads(call["function"]["arguments"])),
        }
        for call in message.get("tool_calls") or ()
    ]


def _run_interactions_calls(reply: dict, handle_call) -> tuple[list, list]:
    return reply["steps"], [
        {
            "type": "function_result",
            "call_id": step["id"],
            "name": step["name"],
            "result": handle_call(**step["arguments"]),
        }
        for step in reply["steps"]
        if step["type"] == "function_call"
    ]


# By API, the function that runs a reply's calls, and returns the reply's items and those of the results.
CALL_RUNNERS = {
    "anthropic": _run_anthropic_calls,
    "openai": _run_responses_calls,
    "openai-chat": _run_chat_calls,
    "gemini": _run_interactions_calls,
}


def run_turn(api: str, send, script, prompt: str, history: list, convert_item=lambda item: item) -> list:
    """Run one turn, and return the new history. `convert_item` converts each item before it is appended."""
    if api == "gemini":
        history = [*history, {"type": "user_input", "content": [{"type": "text", "text": prompt}]}]
    else:
        history = [*history, {"role": "user", "content": prompt}]
    while True:
        if script.step.item:
            history.append(script.step.item)
        reply_items, results = CALL_RUNNERS[api](send(history), script.handle_call)
        history += map(convert_item, [*reply_items, *results])
        if not results:
            return history
