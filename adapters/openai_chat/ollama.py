"""A preflight check that prevents Ollama from truncating a conversation that exceeds its context window.

Ollama's Chat Completions endpoint drops the oldest messages of a long prompt, shifts the context during a long reply,
and returns status 200 in both cases. Its native API reports a loaded model's context window, and can reject a prompt
that exceeds it.
"""

import json
from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from typing_extensions import override

from harness import ContextWindowError
from harness.plugin import JSON, Capabilities, Connection, Transport

from ..common.errors import map_http_error
from .native_api import TRANSIENT_STATUSES, build_native_url, get_base_url, open_client
from .parsing import extract_text

if TYPE_CHECKING:
    import httpx2

DEFAULT_PORT = 11434
DEFAULT_TIMEOUT_SECONDS = 600
MAX_TEMPLATE_TOKENS = 1024
"""The allowance for text that a chat template adds to a prompt."""
MIN_REPLY_TOKENS = 128
"""A prompt that leaves fewer tokens than this for the reply counts as an overflow."""


def make_preflight(model: str, connection: Connection, caps: Capabilities) -> Transport | None:
    """Return the preflight check if `model` may run on a local Ollama server. Ollama Cloud would bill each check."""
    url = get_base_url(connection)
    is_cloud = url.hostname == "ollama.com" or model.endswith((":cloud", "-cloud"))
    if is_cloud or not (caps.truncates_prompts or url.port == DEFAULT_PORT):
        return None
    return OllamaPreflight(connection, url)


class OllamaPreflight(Transport):
    """Raises `ContextWindowError` for an oversized prompt, and caps `max_tokens` at the remaining context window."""

    def __init__(self, connection: Connection, base_url: SplitResult) -> None:
        self.connection = connection
        self._base_url = base_url
        self._has_native_api = True

    @override
    def send(self, body: JSON) -> JSON:
        if not self._has_native_api:
            return body
        with open_client(self.connection, DEFAULT_TIMEOUT_SECONDS) as client:
            models = self._fetch_loaded_models(client)
            if models is None:
                return body
            window = _find_context_window(models, body["model"])
            native_body = _build_native_body(body)
            prompt_tokens = _estimate_max_tokens(native_body)
            if window is None or prompt_tokens is None or prompt_tokens > window // 2:
                prompt_tokens = self._count_tokens(client, native_body, window)
                window = window or _find_context_window(self._fetch_loaded_models(client) or [], body["model"])
        if window is None or prompt_tokens is None:
            return body

        free_tokens = window - prompt_tokens
        max_tokens = body.get("max_tokens") or free_tokens
        if free_tokens < min(body.get("max_tokens") or MIN_REPLY_TOKENS, MIN_REPLY_TOKENS):
            raise _build_overflow_error(window)
        return {**body, "max_tokens": min(max_tokens, free_tokens)}

    def _fetch_loaded_models(self, client: "httpx2.Client") -> list[JSON] | None:
        """Return the loaded models, or None if the native API is unavailable, as behind a proxy for only /v1."""
        import httpx2

        try:
            response = client.get(build_native_url(self._base_url, "/api/ps"))
        except httpx2.ConnectError:
            if self.connection.client is None:
                raise
            return None  # The user's client may have its own proxy or certificates.
        if response.status_code in TRANSIENT_STATUSES:
            raise map_http_error(response.status_code, response.headers, response.text)
        try:
            return list(response.json()["models"] or ())
        except (ValueError, LookupError, TypeError):
            self._has_native_api = False
            return None

    def _count_tokens(self, client: "httpx2.Client", native_body: JSON, window: int | None) -> int | None:
        """Load the model and evaluate the prompt. The request that follows reads it from the server's cache."""
        response = client.post(build_native_url(self._base_url, "/api/chat"), json=native_body)
        if response.is_success:
            count: int | None = response.json().get("prompt_eval_count")
            return count
        error = map_http_error(response.status_code, response.headers, response.text)
        if isinstance(error, ContextWindowError):
            models = [] if window else self._fetch_loaded_models(client) or []
            raise _build_overflow_error(window or _find_context_window(models, native_body["model"]))
        raise error


def _find_context_window(models: list[JSON], name: str) -> int | None:
    names = (name.lower(), f"{name.lower()}:latest")
    return next((model.get("context_length") for model in models if model.get("name", "").lower() in names), None)


def _estimate_max_tokens(native_body: JSON) -> int | None:
    """Return an upper bound on the prompt's token count (one per byte), or None if the prompt has images."""
    if any("images" in message for message in native_body["messages"]):
        return None
    return len(json.dumps(native_body)) + MAX_TEMPLATE_TOKENS


def _build_overflow_error(window: int | None) -> ContextWindowError:
    size = f" of {window:,} tokens" if window else ""
    return ContextWindowError(
        f"the conversation exceeds Ollama's context window{size}. Increase OLLAMA_CONTEXT_LENGTH on the server",
        status=400,
    )


def _build_native_body(body: JSON) -> JSON:
    """Return the /api/chat request that renders the same prompt as `body` and generates one token."""
    call_names: dict[str, str] = {}
    messages = [native for message in body["messages"] for native in _convert_message(message, call_names)]
    native_body = {"model": body["model"], "messages": messages, "tools": body.get("tools", [])}
    if effort := body.get("reasoning_effort"):
        native_body["think"] = False if effort == "none" else effort
    return {**native_body, "stream": False, "truncate": False, "options": {"num_predict": 1}}


def _convert_message(message: JSON, call_names: dict[str, str]) -> list[JSON]:
    """Convert `message` to native messages, one per content part, and add its calls to `call_names`."""
    role, content = message["role"], message.get("content")
    if isinstance(content, list):
        return [{"role": role, **_convert_part(part)} for part in content]

    native = {"role": role, "content": content or ""}
    if reasoning := message.get("reasoning"):
        native["thinking"] = reasoning
    if call_id := message.get("tool_call_id"):
        native |= {"tool_call_id": call_id, "tool_name": call_names.get(call_id, "")}
    for call in message.get("tool_calls") or ():
        name = call_names[call["id"]] = call["function"]["name"]
        function = {"name": name, "arguments": json.loads(call["function"]["arguments"])}
        native.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
    return [native]


def _convert_part(part: JSON) -> JSON:
    if part["type"] == "image_url":
        return {"images": [part["image_url"]["url"].partition(";base64,")[2]]}
    return {"content": extract_text([part])}
