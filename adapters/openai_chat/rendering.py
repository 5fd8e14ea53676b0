"""Renders inputs and replies as Chat Completions messages, according to a server's quirks."""

import base64
import hashlib

from harness.plugin import JSON, LOADER, Call, Document, Image, Input, Part, Reply, ToolResult, text_of

from ..common.content import is_all_text, render_document_text
from ..common.openai_fields import serialize_arguments
from .parsing import STANDARD_FIELDS
from .quirks import ChatQuirks
from .tool_text import insert_tool_text

ASSISTANT_SEPARATOR_TEXT = "OK."
PLACEHOLDER_REASONING = " "  # Kimi treats an empty string as a missing field.


class ChatMessageRenderer:
    """Renders messages for a server with the given `quirks`."""

    def __init__(self, quirks: ChatQuirks) -> None:
        self.quirks = quirks

    def render_input(self, input: Input) -> list[JSON]:
        """Return the messages for `input`: tool results, then instructions, then user content."""
        messages: list[JSON] = []
        content: list[Part] = []
        for result in input.results:
            parts = [self._replace_unsupported_document(part) for part in result.content]
            messages.append(self._render_result(result, text_of(parts)))
            # A tool message can contain only text, so images and PDFs are sent in the following user message.
            if media := [part for part in parts if not isinstance(part, str)]:
                content += [f"[The result of the call {self._normalize_call_id(result.call.id)}]", *media]
        content += map(self._replace_unsupported_document, input.content)

        if input.results and (content or input.instructions) and self.quirks.assistant_after_results:
            messages.append({"role": "assistant", "content": ASSISTANT_SEPARATOR_TEXT})
        if input.instructions:
            messages.append({"role": "system", "content": text_of(input.instructions)})
        if content:
            messages.append(self._render_user_message(content))
        return messages

    def render_input_with_tools(self, input: Input, entries: list[JSON]) -> list[JSON]:
        """Return the messages for `input` and for `entries`, the tools that it adds."""
        heading = self.quirks.tool_text_heading
        if text_format := self.quirks.tool_text:
            footer = f"{self.quirks.tool_text_footer} {text_format.call_instruction}".strip()
            text = f"{heading}\n{text_format.format_entries(entries)}\n{footer}"
            return self.render_input(insert_tool_text(input, text.rstrip()))
        messages = self.render_input(input)
        if self.quirks.tool_loading == "developer":
            # DeepSeek's template requires `content`, and the model responds to the last text in the prompt.
            index = len(messages) - 1 if input.content else len(messages)
            messages.insert(index, {"role": "developer", "content": heading, "tools": entries})
        else:  # This message must omit the `content` field; null is rejected too.
            messages.append({"role": "system", "tools": entries})
        return messages

    def render_revealed_tools(self, input: Input) -> list[JSON]:
        """Return a synthetic call and its result, since only a tool result can load a deferred tool."""
        call = Call(f"call_harness_{input.position}", LOADER.wire)
        name_key = "name" if self.quirks.tool_loading == "named_reference" else "tool_name"
        references = [{"type": "tool_reference", name_key: tool.wire} for tool in input.revealed]
        result = {"role": "tool", "tool_call_id": self._normalize_call_id(call.id), "content": references}
        return [*self.render_reply(Reply(calls=(call,))), result]

    def render_reply(self, reply: Reply) -> list[JSON]:
        """Return the assistant message for `reply`, from its original item or else from its text and calls."""
        if reply.items:
            return [self._adapt_assistant_message(item) for item in reply.items]
        message: JSON = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [_render_call(call) for call in reply.calls]
        return [self._adapt_assistant_message(message)]

    def _adapt_assistant_message(self, message: JSON) -> JSON:
        """Return `message` with the fields that the server requires, and without those that it rejects."""
        message = {name: value for name, value in message.items() if self._accepts_field(name)}
        calls = message.get("tool_calls")
        if calls and self.quirks.call_id_length:
            message["tool_calls"] = [{**call, "id": self._normalize_call_id(call["id"])} for call in calls]
        has_reasoning = message.get("reasoning_content") or message.get("reasoning")
        if (
            calls
            and not has_reasoning
            and self.quirks.reasoning_with_calls
            and self._accepts_field("reasoning_content")
        ):
            message["reasoning_content"] = PLACEHOLDER_REASONING
        return message

    def _accepts_field(self, field: str) -> bool:
        extra_fields = self.quirks.extra_fields
        return extra_fields is None or field in extra_fields or field in STANDARD_FIELDS

    def _normalize_call_id(self, call_id: str) -> str:
        """Return `call_id` if the server accepts its format, and otherwise a deterministic hash of it."""
        length = self.quirks.call_id_length
        if length is None or (len(call_id) == length and call_id.isascii() and call_id.isalnum()):
            return call_id
        return base64.b32encode(hashlib.sha256(call_id.encode()).digest()).decode()[:length]

    def _render_result(self, result: ToolResult, text: str) -> JSON:
        if result.is_error:
            text = f"Error: {text}"
        elif not text:
            has_image = any(isinstance(part, Image) for part in result.content)
            text = "(an image, below)" if has_image else "(a document, below)"
        return {"role": "tool", "tool_call_id": self._normalize_call_id(result.call.id), "content": text}

    def _replace_unsupported_document(self, part: Part) -> Part:
        """Return a text replacement if `part` is a document that cannot be sent as a file, and otherwise `part`."""
        if not isinstance(part, Document):
            return part
        if not part.is_pdf:
            return render_document_text(part)
        if self.quirks.pdf == "none":
            return f"[The PDF {_get_file_name(part)!r} is left out: this server cannot read PDFs. Tell the user so.]"
        return part

    def _render_user_message(self, content: list[Part]) -> JSON:
        if is_all_text(tuple(content)):
            return {"role": "user", "content": text_of(content)}
        return {"role": "user", "content": [self._render_part(part) for part in content]}

    def _render_part(self, part: Part) -> JSON:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if isinstance(part, Image):
            return {"type": "image_url", "image_url": {"url": part.url}}
        if self.quirks.pdf == "document_url":
            return {"type": "document_url", "document_url": part.url}
        return {"type": "file", "file": {"filename": _get_file_name(part), "file_data": part.url}}


def _render_call(call: Call) -> JSON:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": serialize_arguments(call)}}


def _get_file_name(document: Document) -> str:
    return document.name or "document.pdf"
