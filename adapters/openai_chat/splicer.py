"""The drop-in's splicer for the Chat Completions API."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from typing_extensions import override

from harness.plugin import (
    JSON,
    Addition,
    Call,
    Capabilities,
    ClientTool,
    Codec,
    Head,
    Input,
    Item,
    Mending,
    Splicer,
    Unfamiliar,
)

from ..common.splicing import (
    OPENAI_BASE_URL,
    OPENAI_KIND_BY_ROLE,
    build_client_tool,
    check_block_types,
    collect_breakpoints,
    omit_fields,
    parse_openai_tool_choice,
    read_message_texts,
    reject_fields,
    replace_message_texts,
    write_openai_tools,
)
from ..common.transcript import to_blocks
from .llama_cpp import detect_server_quirks
from .moved_text import add_moved_text, choose_moved_text_role
from .stream_filter import ChatStreamFilter
from .tool_text import normalize_entry

BREAKPOINT_FIELDS = ("cache_control", "prompt_cache_breakpoint")
MAX_BREAKPOINTS = 4
_PATH = "/chat/completions"
_PART_TYPES = ("text", "refusal", "image_url", "input_audio", "file", "document_url", "video_url", "thinking")


class ChatSplicer(Splicer):
    """Reads and rewrites a client's requests to `/chat/completions`."""

    name = "openai-chat"
    home = OPENAI_BASE_URL
    stream_filter = ChatStreamFilter
    history = "messages"

    @override
    def serves(self, path: str) -> bool:
        return path.endswith(_PATH)

    @override
    def identify_platform(self, response_headers: Mapping[str, str]) -> str | None:
        return "llama-cpp" if response_headers.get("server") == "llama.cpp" else None

    @override
    def detect_quirks(self, url: str, model: str, post_json: Callable[[str, JSON], tuple[int, bytes]]) -> JSON:
        parts = urlsplit(url)
        return detect_server_quirks(parts._replace(path=parts.path.removesuffix(_PATH)), model, post_json)

    @override
    def lacks(self, caps: Capabilities) -> set[str]:
        """Exclude deferred loading, which on this API would expose the library's loader tool to the model."""
        return {"deferral", "reveal"} if caps.deferral else {"reveal"}

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        reject_fields(body, "functions", "models")
        if (body.get("n") or 1) > 1:
            raise Unfamiliar("the request asks for several replies")
        if "tools" in (body.get("chat_template_kwargs") or ()):
            raise Unfamiliar("the request sets the chat template's tools itself")
        return Head(
            stream=bool(body.get("stream")),
            choice=parse_openai_tool_choice(body.get("tool_choice")),
            markers=collect_breakpoints([body], "cache_control"),
            marks_end=bool(body.get("cache_control")),
            needs_markers=caps.breakpoints,
            moved_text_role=choose_moved_text_role(caps, allows_user_text=True),
            merges_notices=not caps.system_messages,
        )

    @override
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        if entry.get("defer_loading") or entry.get("cache_control"):
            raise Unfamiliar("a tool has a field that only some servers know")
        if entry["type"] != "function":
            return entry
        return build_client_tool(entry, entry["function"], entry["function"].get("parameters"))

    @override
    def is_long(self, marker: Mapping[str, Any]) -> bool:
        return marker.get("ttl") == "1h"

    @override
    def read_item(self, item: JSON) -> Item:
        reject_fields(item, "tools", "function_call")
        parts = to_blocks(item.get("content"))
        check_block_types(parts, _PART_TYPES.__contains__)
        calls = [Call(call["id"], call[call.get("type", "function")]["name"]) for call in item.get("tool_calls") or ()]
        return Item(
            OPENAI_KIND_BY_ROLE[item["role"]],
            identity={
                **omit_fields(item, *BREAKPOINT_FIELDS),
                "content": [omit_fields(part, *BREAKPOINT_FIELDS) for part in parts],
            },
            calls=tuple(calls),
            bound=bool(item.get("reasoning_details")),
            markers=tuple(
                marker for field in BREAKPOINT_FIELDS for marker in collect_breakpoints([item, *parts], field)
            ),
        )

    @override
    def read_system(self, body: JSON, items: list[JSON]) -> tuple[str, ...]:
        return read_message_texts(items) or ()

    @override
    def write_system(self, body: JSON, items: list[JSON], texts: tuple[str, ...]) -> list[JSON]:
        return replace_message_texts(items, iter(texts))

    @override
    def format_additions(self, codec: Codec, additions: tuple[Addition, ...]) -> str:
        message = codec.render_input(Input(added=additions))[0]
        return str(message["content"]) if message["role"] == "user" else ""

    @override
    def without_reasoning(self, item: JSON) -> JSON | None:
        return omit_fields(item, "reasoning", "reasoning_details")

    @override
    def with_note(self, result: JSON, note: str) -> JSON:
        return add_moved_text(result, note)

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        write_openai_tools(body, mending, _replace_mode)
        if "tools" in mending.rendered:  # It is llama.cpp's allow-list, and the template gets the prompt's list.
            template_tools = [normalize_entry(entry) for entry in mending.tools]
            body["chat_template_kwargs"] = {**(body.get("chat_template_kwargs") or {}), "tools": template_tools}
            body["tools"] = [tool.entry for tool in mending.offered.values()]
        if mending.moved_text:
            mending.items.append({"role": mending.items[0]["role"], "content": mending.moved_text})

        # A server that requires breakpoints applies the top-level `cache_control` to the end of the prompt.
        marker = mending.rendered.get("extra_body", {}).get("cache_control")
        if marker and mending.goes_on and not mending.history_is_marked and len(mending.item_markers) < MAX_BREAKPOINTS:
            body["cache_control"] = {**marker, "ttl": "1h"} if mending.long_cache else marker
            return ["markers"]
        return []


def _replace_mode(allow_list: JSON, mode: str) -> JSON:
    return {**allow_list, "allowed_tools": {**allow_list["allowed_tools"], "mode": mode}}
