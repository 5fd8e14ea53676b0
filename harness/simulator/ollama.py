"""The part of Ollama's native API that reports a context window, and rejects a prompt that exceeds it."""

from __future__ import annotations

import json

from pydantic_core import to_json

from .http_response import SimulatedHttpResponse
from .prompt import Json
from .routes import read_prompt

OLLAMA_PATHS = ("/api/ps", "/api/chat")


class OllamaNativeApi:
    """Serves each model with a context window of `context_length` tokens. /api/chat only counts prompt tokens."""

    def __init__(self, context_length: int) -> None:
        self._context_length = context_length
        self._loaded_models: set[str] = set()

    def handle_request(self, path: str, body: Json) -> SimulatedHttpResponse:
        """Return the response to a request for `path`, which is one of `OLLAMA_PATHS`."""
        if path == "/api/ps":
            models = [{"name": name, "context_length": self._context_length} for name in sorted(self._loaded_models)]
            return SimulatedHttpResponse(200, to_json({"models": models}))
        try:
            messages = [_convert_message(message) for message in body["messages"]]
            token_count = read_prompt({**body, "messages": messages}, "openai-chat").tokens
        except (LookupError, TypeError, ValueError) as error:
            return SimulatedHttpResponse(400, to_json({"error": f"invalid request: {error}"}))

        model = body["model"]
        self._loaded_models.add(model if ":" in model else f"{model}:latest")
        if token_count > self._context_length and body.get("truncate") is False:
            return SimulatedHttpResponse(400, to_json({"error": "the input length exceeds the context length"}))
        return SimulatedHttpResponse(
            200, to_json({"done": True, "prompt_eval_count": min(token_count, self._context_length)})
        )


def _convert_message(message: Json) -> Json:
    """Convert a native `message` to the Chat Completions format."""
    content = message.get("content", "")
    if not isinstance(content, str):
        raise TypeError("content must be a string")
    calls = []
    for call in message.get("tool_calls", ()):
        if not isinstance(call["function"]["arguments"], dict):
            raise TypeError("arguments must be an object")
        function = {**call["function"], "arguments": json.dumps(call["function"]["arguments"])}
        calls.append({**call, "type": "function", "function": function})
    return {**message, "content": content, "tool_calls": calls}
