"""Detects whether a llama.cpp server can show the model one tool list and enforce another.

llama.cpp renders the prompt from `chat_template_kwargs.tools`, and builds its tool call grammar from `tools`. That is
undocumented, and depends on the version and the chat template. /apply-template tests it without running the model.
"""

import itertools
import json
import re
from collections.abc import Callable
from typing import get_args
from urllib.parse import SplitResult

from typing_extensions import override

from harness.plugin import JSON, Capabilities, Connection, Transport

from ..common.errors import map_http_error
from .native_api import TRANSIENT_STATUSES, build_native_url, get_base_url, open_client
from .tool_text import Syntax, ToolTextFormat, normalize_entry

DEFAULT_TIMEOUT_SECONDS = 30
PromptRenderer = Callable[[JSON], str | None]
"""Returns the prompt for a request body, or None if the server rejects the body."""

_QUESTION = {"role": "user", "content": "Hello."}
_INTEGER_SCHEMA = {"type": "integer", "description": "A value."}
_UNCOMPILABLE_SCHEMA = {"type": "capability_probe", "$ref": "#/capability_probe"}
# Only an XML tag is reused. Any other delimiter may be a control token that starts a system message.
_START_TAG_PATTERN = re.compile(r"<(\w*(?:tool|function)\w*)>\s*\[?\s*\Z", re.IGNORECASE)
_CALL_TAG_PATTERN = re.compile(r"<((?:tool|function)_?call)>.*?</\1>", re.DOTALL)


def make_detector(model: str, connection: Connection, caps: Capabilities) -> Transport | None:
    """Return the detector, unless the model cannot use its result or a rule already sets `template_tools`."""
    if not caps.grammar_mask or "template_tools" in caps.quirks:
        return None
    return LlamaCppDetector(model, connection)


class LlamaCppDetector(Transport):
    """Runs `detect_quirks` on a server. It raises if the server is unreachable, or is still loading its model."""

    def __init__(self, model: str, connection: Connection) -> None:
        self.connection = connection
        self._model = model

    @override
    def send(self, body: JSON) -> JSON:
        import httpx2

        with open_client(self.connection, DEFAULT_TIMEOUT_SECONDS) as client:

            def post_json(url: str, probe: JSON) -> tuple[int, bytes]:
                try:
                    response = client.post(url, json=probe)
                except httpx2.ConnectTimeout:
                    if self.connection.client is None:
                        raise
                    return 404, b""  # Only the user's client may reach the server. Do not wait before each request.
                return response.status_code, response.content

            return detect_server_quirks(get_base_url(self.connection), self._model, post_json)


def detect_server_quirks(
    base_url: SplitResult, model: str, post_json: Callable[[str, JSON], tuple[int, bytes]]
) -> JSON:
    """Run `detect_quirks` on the server at `base_url`. `post_json` returns a response's status and body."""

    def render_prompt(probe: JSON) -> str | None:
        status, content = post_json(build_native_url(base_url, "/apply-template"), {"model": model, **probe})
        if status in TRANSIENT_STATUSES:
            raise map_http_error(status, {}, content.decode(errors="replace"))
        try:
            return str(json.loads(content)["prompt"])
        except (ValueError, LookupError, TypeError):
            return None

    return detect_quirks(render_prompt)


def detect_quirks(render_prompt: PromptRenderer) -> JSON:
    """Return the `ChatQuirks` fields that depend on the server behind `render_prompt`."""
    shown = [_build_entry("first_probe"), _build_entry("second_probe")]

    def render_masked(allowed: JSON) -> str | None:
        return render_prompt({"messages": [_QUESTION], "tools": [allowed], "chat_template_kwargs": {"tools": shown}})

    prompt = render_prompt({"messages": [_QUESTION], "tools": shown})
    is_supported = (
        prompt is not None
        and "second_probe" in prompt
        and render_masked(_build_entry("third_probe")) == prompt
        # A tool that is not shown can make the request fail only if the server compiles its schema into a grammar.
        and render_masked(_build_entry("third_probe", _UNCOMPILABLE_SCHEMA)) is None
    )
    text_format = find_text_format(prompt, *shown) if prompt and is_supported else None
    return {"template_tools": is_supported, "tool_text": text_format and text_format.model_dump()}


def find_text_format(prompt: str, first_entry: JSON, second_entry: JSON) -> ToolTextFormat | None:
    """Return the format of two consecutive tool entries in `prompt`, or None if the template has its own syntax."""
    for is_wrapped, syntax in itertools.product((True, False), get_args(Syntax)):
        text_format = ToolTextFormat(syntax=syntax, is_wrapped=is_wrapped)
        before, _, rest = prompt.partition(text_format.serialize_entry(first_entry))
        separator, is_found, after = rest.partition(text_format.serialize_entry(second_entry))
        if not is_found:
            continue
        start, end = _find_enclosing_tags(before, after)
        if separator.removeprefix(end).removesuffix(start).strip() not in ("", ","):
            separator = "\n"
        call_tag = match[1] if (match := _CALL_TAG_PATTERN.search(prompt)) else ""
        return text_format.model_copy(update={"start": start, "separator": separator, "end": end, "call_tag": call_tag})
    return None


def _find_enclosing_tags(before: str, after: str) -> tuple[str, str]:
    """Return the XML tag that ends `before` and the matching tag that starts `after`, or two empty strings."""
    start = _START_TAG_PATTERN.search(before)
    if start and (end := re.match(rf"\s*\]?\s*</{start[1]}>", after)):
        return start[0], end[0]
    return "", ""


def add_template_tools(body: JSON, shown: list[JSON]) -> JSON:
    """Return `body` with `shown` as the tool list of the chat template, beside the user's own template arguments."""
    extra_body = body.get("extra_body", {})
    arguments = extra_body.get("chat_template_kwargs") or body.get("chat_template_kwargs") or {}
    arguments = {"tools": [normalize_entry(entry) for entry in shown], **arguments}
    return {**body, "extra_body": {**extra_body, "chat_template_kwargs": arguments}}


def _build_entry(name: str, value_schema: JSON = _INTEGER_SCHEMA) -> JSON:
    parameters = {"type": "object", "properties": {"value": value_schema}, "required": ["value"]}
    return {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": parameters}}
