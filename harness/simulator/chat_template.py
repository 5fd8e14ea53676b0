"""The chat template of a simulated self-hosted server, and the endpoint at which llama.cpp renders it."""

from __future__ import annotations

import json

from pydantic_core import to_json

from .content import to_content_parts
from .http_response import SimulatedHttpResponse
from .openai.chat_state import ChatParseState
from .prompt import Json
from .request import VendorError
from .routes import route_request

APPLY_TEMPLATE_PATH = "/apply-template"
_TOOLS_SECTION = (
    "You can call the functions in the following list:\n<tools>\n{}\n</tools>\n\n"
    "Write each call as a JSON object within <tool_call></tool_call> tags."
)


def apply_template(body: Json, **request_fields: object) -> SimulatedHttpResponse:
    """Return the response to llama.cpp's `/apply-template`. `request_fields` are fields of `VendorRequest`."""
    handler = route_request("/chat/completions", {**body, "model": "template"}, **request_fields)
    assert handler is not None
    try:
        prompt = handler.parse_request()
    except VendorError as error:
        return SimulatedHttpResponse(error.status, to_json(handler.writer.write_error(error)))

    rendered_indexes = {int(block.path.split(".")[1]) for block in prompt.blocks if block.path.startswith("messages.")}
    turns = [_render_message(body["messages"][index]) for index in sorted(rendered_indexes)]
    assert isinstance(handler.state, ChatParseState)
    if entries := handler.state.rendered_tools:
        system_texts = [turns.pop(0)[1]] if turns and turns[0][0] == "system" else []
        tools_section = _TOOLS_SECTION.format("\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries))
        turns.insert(0, ("system", "\n\n".join([*system_texts, tools_section])))
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns)
    return SimulatedHttpResponse(200, to_json({"prompt": f"{text}<|im_start|>assistant\n"}))


def _render_message(message: Json) -> tuple[str, str]:
    """Return the role and the text of the turn for `message`."""
    texts = [part.get("text", "") for part in to_content_parts(message.get("content") or None)]
    texts += [f"<tool_call>\n{json.dumps(call['function'])}\n</tool_call>" for call in message.get("tool_calls") or ()]
    if message["role"] == "tool":
        return "user", "\n".join(["<tool_response>", *texts, "</tool_response>"])
    return "system" if message["role"] == "developer" else message["role"], "\n".join(texts)
