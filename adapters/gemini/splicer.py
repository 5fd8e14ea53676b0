"""The drop-in's splicer for the Interactions API."""

import json
from collections.abc import Mapping

from typing_extensions import override

from harness.plugin import JSON, Call, Capabilities, Choice, ClientTool, Head, Item, Mending, Splicer, Unfamiliar

from ..common.splicing import append_text, read_flat_tool, reject_fields
from ..common.transcript import to_blocks
from .stream_filter import InteractionsStreamFilter
from .transcript import HOSTED_STEP_PATTERN, is_list_of_blocks
from .transport import VENDOR

PREVIEW_CAPABILITIES = ("native", "reveal", "system_messages")
TOOL_CHOICES: Mapping[str, Choice] = {"auto": "auto", "validated": "auto", "none": "none", "any": "required"}


class InteractionsSplicer(Splicer):
    """Reads and rewrites a client's requests to `/interactions`."""

    name = "gemini"
    home = VENDOR.default_base_url
    own_headers = ("x-goog-api-key", "x-goog-api-client")
    stream_filter = InteractionsStreamFilter
    history = "input"
    previous_id_field = "previous_interaction_id"

    @override
    def serves(self, path: str) -> bool:
        return path.endswith("/interactions")

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        reject_fields(body, "cached_content", "background", "continuation_token", "agent")
        return Head(
            stream=bool(body.get("stream")),
            system=body.get("system_instruction"),
            choice=_parse_tool_choice((body.get("generation_config") or {}).get("tool_choice")),
            is_stored=body.get("store") is not False,
            lacks=() if "/v1beta" in path else PREVIEW_CAPABILITIES,
        )

    @override
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        return read_flat_tool(entry)

    @override
    def read_item(self, item: JSON) -> Item:
        step_type = item["type"]
        if step_type == "user_input":
            return Item("user", {**item, "content": to_blocks(item.get("content"))})
        if step_type == "function_result":
            return Item("result", item)
        if step_type == "function_call":
            return Item("reply", item, calls=(Call(item["id"], item["name"]),))
        if step_type in ("thought", "model_output") or HOSTED_STEP_PATTERN.fullmatch(step_type):
            return Item("reply", item, signature=item.get("signature") or "")
        raise Unfamiliar(f"the history has a step of type {step_type!r}")

    @override
    def with_note(self, result: JSON, note: str) -> JSON:
        content = result.get("result")
        if not (isinstance(content, str) or is_list_of_blocks(content)):
            content = json.dumps(content, ensure_ascii=False)
        return {**result, "result": append_text(content, note)}

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        if mending.tools:
            body["tools"] = mending.tools
        return []

    @override
    def lacks(self, caps: Capabilities) -> set[str]:
        """Exclude `mask`, since an allow-list is not known to preserve Gemini's prompt cache."""
        return {"mask"}


def _parse_tool_choice(tool_choice: JSON | str | None) -> Choice:
    return "named" if isinstance(tool_choice, dict) else TOOL_CHOICES[tool_choice or "auto"]
