"""The base class for converting a message list in a vendor's format to `Message` objects.

Reasoning and tool changes are dropped, since they are valid only in their original prompt. Any other content that a
`Message` cannot represent raises `ConfigError`.
"""

import base64
import binascii
from collections.abc import Iterable, Mapping
from typing import Any

from harness import ConfigError, Message
from harness.plugin import JSON, Call, Document, Image, Part, text_of


class FormatMismatchError(Exception):
    """The message list contains an item that is not in this API's format."""


class TranscriptReader:
    """Accumulates the system prompt and messages of one transcript. Subclasses implement `read_item`.

    Methods that reject content return an empty list, so that callers can use them wherever parts are expected.
    """

    def __init__(self) -> None:
        self.system_texts: list[str] = []
        self.messages: list[Message] = []
        self.item_index = 0
        self._first_error: ConfigError | None = None

    def add_system_text(self, parts: Iterable[Part]) -> None:
        """Append `parts` to the system prompt. Record an error if they contain media or follow a message."""
        parts = list(parts)
        if not all(isinstance(part, str) for part in parts):
            self.record_error("an image or a document in the system prompt", "Move it to a user message.")
        elif self.messages and parts:
            self.record_error("a mid-conversation system message", "Remove it, and pass its text to instruct().")
        elif parts:
            self.system_texts.append(text_of(parts))

    def add_user_message(self, parts: Iterable[Part]) -> None:
        """Append a user message, unless `parts` is empty."""
        if content := list(parts):
            self.messages.append(Message("user", content))

    def add_assistant_message(self, parts: Iterable[Part] = (), calls: Iterable[Call] = ()) -> None:
        """Append an assistant message, unless it is empty. Record an error if a call's arguments are invalid."""
        content, call_list = list(parts), list(calls)
        for call in call_list:
            if call.problem:
                self.record_error(f"a tool call with invalid arguments: {call.problem}", "Correct the arguments.")
        if content or call_list:
            self.messages.append(Message("assistant", content, call_list))

    def add_tool_result(self, call_id: str, parts: Iterable[Part], *, is_error: bool = False) -> None:
        """Append the result of the tool call with the id `call_id`."""
        self.messages.append(Message("tool", list(parts), [Call(call_id, "")], "error" if is_error else "ok"))

    def decode_media(self, data: str | bytes, name: str = "", *, is_image: bool = False) -> list[Part]:
        """Decode an image or a document from `data`, which is bytes, base64 text or a data URL."""
        try:
            if isinstance(data, str):
                encoded = data.rpartition("base64,")[2].replace("-", "+").replace("_", "/")
                data = base64.b64decode("".join(encoded.split()) + "==")
            return [Image.from_bytes(data) if is_image else Document.from_bytes(data, name)]
        except (binascii.Error, ConfigError) as error:
            return self.record_error("a file that cannot be decoded", str(error))

    def decode_image_url(self, url: str | None) -> list[Part]:
        """Decode an image from a data URL. Record an error for any other `url`."""
        if not url or not url.startswith("data:"):
            return self.reject_remote_file()
        return self.decode_media(url, is_image=True)

    def reject_remote_file(self) -> list[Part]:
        """Record an error for a file that is referenced by URL or id."""
        return self.record_error("a file referenced by URL or id", "Replace the reference with the file's data.")

    def reject_vendor_content(self, content_type: str) -> list[Part]:
        """Record an error for vendor-specific content of the type `content_type`."""
        return self.record_error(
            f"the vendor-specific content type {content_type!r}", "Remove it, or replace it with text."
        )

    def record_error(self, description: str, hint: str) -> list[Part]:
        """Store the first error. It is not raised yet, since a later item may reveal a format mismatch."""
        if self._first_error is None:
            self._first_error = ConfigError(f"messages[{self.item_index}] contains {description}. {hint}")
        return []

    def read_items(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        """Convert `items`, as `Codec.read` specifies.

        Returns:
            The system prompt and the messages, or None if `items` is in another API's format.

        Raises:
            ConfigError: An item has content that a `Message` cannot represent.
        """
        try:
            for index, item in enumerate(items):
                self.item_index = index
                self.read_item(_to_json(item))
        except FormatMismatchError:
            return None
        if self._first_error:
            raise self._first_error
        return text_of(self.system_texts), self.messages

    def read_item(self, item: JSON) -> None:
        """Convert one `item` by calling the `add_*` methods. Raise `FormatMismatchError` for another API's item."""
        raise NotImplementedError


def _to_json(value: Any) -> Any:
    """Convert SDK objects nested in `value` to JSON data, as in `{"role": "assistant", "content": reply.content}`."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, Mapping):
        return {key: _to_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(member) for member in value]
    return value


def to_blocks(content: Any, text_type: str = "text") -> list[JSON]:
    """Return `content` as a list of blocks. A string becomes one block of the type `text_type`."""
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return list(content or ())
