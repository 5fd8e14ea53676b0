"""Assembles a Chat Completions response from its stream chunks."""

import json
from dataclasses import dataclass, field
from typing import Any

from typing_extensions import override

from harness import ReplyError
from harness.plugin import JSON, Assembler, Call, Delta, ReasoningDelta, TextDelta

from ..common.argument_deltas import StreamedCalls
from .parsing import extract_text, extract_thinking, is_reasoning_field


class ChatAssembler(Assembler):
    """The `Assembler` for Chat Completions streams."""

    def __init__(self) -> None:
        self._response: JSON = {}
        self._choice: JSON = {}
        self._message: JSON = {}
        self._texts: dict[str, list[str]] = {}
        self._content: list[JSON] = []
        self._reasoning_details: list[JSON] = []
        self._calls = ToolCallAssembler()
        self._streamed_calls = StreamedCalls()
        self._ends_with_usage = False

    @override
    def feed(self, chunk: JSON) -> Delta | list[Delta] | None:
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        self._response |= _select_non_empty(chunk, exclude="choices")
        self._choice |= _select_non_empty(choice, exclude="delta")
        self._ends_with_usage = bool(chunk.get("usage")) and not choice

        for name, value in delta.items():
            if value is not None and name not in ("role", "tool_calls"):
                self._add_delta_field(name, value)

        text_delta = _extract_text_delta(delta)
        if fragments := delta.get("tool_calls"):
            return list(filter(None, [text_delta, *map(self._add_call_fragment, fragments)]))
        return text_delta

    def _add_call_fragment(self, fragment: JSON) -> Delta | None:
        call = self._calls.add_fragment(fragment)
        if not (call.argument_fragments and (fragment.get("function") or {}).get("arguments")):
            return None
        if len(call.argument_fragments) == 1:  # The name is complete once the arguments start.
            self._streamed_calls.add_call(call, call.id, call.name)
        return (
            None
            if call.is_last_fragment_redundant
            else self._streamed_calls.create_delta(call, call.argument_fragments[-1])
        )

    def _add_delta_field(self, name: str, value: Any) -> None:
        if name == "content":
            self._content += [{"type": "text", "text": value}] if isinstance(value, str) else value
        elif name == "reasoning_details":
            self._reasoning_details += value
        elif isinstance(value, list):
            self._message.setdefault(name, []).extend(value)
        elif isinstance(value, str) and (name == "refusal" or is_reasoning_field(name)):
            self._texts.setdefault(name, []).append(value)
        elif value != "":  # Other fields are not fragmented, but may be repeated in every chunk.
            self._message[name] = value

    @override
    def response(self) -> JSON:
        # Some servers omit `finish_reason`. A final usage-only chunk shows that their stream is complete.
        if "finish_reason" not in self._choice and not self._ends_with_usage:
            raise ReplyError("the stream ended before a chunk with finish_reason")
        message = {
            **self._message,
            **{name: "".join(fragments) for name, fragments in self._texts.items()},
            "content": _join_content(self._content),
            "reasoning_details": _join_reasoning_details(self._reasoning_details),
            "tool_calls": self._calls.build_calls(),
        }
        usage = self._response.get("usage") or self._choice.get("usage")  # Kimi reports usage in the choice.
        return {**self._response, "usage": usage, "choices": [{**self._choice, "message": message}]}


def _extract_text_delta(delta: JSON) -> Delta | None:
    if text := extract_text(delta.get("content")):
        return TextDelta(text)
    reasoning = delta.get("reasoning_content") or delta.get("reasoning") or extract_thinking(delta.get("content"))
    return ReasoningDelta(reasoning) if reasoning and isinstance(reasoning, str) else None


def _select_non_empty(fields: JSON, *, exclude: str = "") -> JSON:
    """Return the `fields` with truthy values, except the one named `exclude`."""
    return {name: value for name, value in fields.items() if value and name != exclude}


def _join_content(parts: list[JSON]) -> str | list[JSON]:
    """Join content `parts` into a string, or into a list of parts if they include reasoning."""
    text = extract_text(parts)
    thinking = [part for part in parts if part.get("type") == "thinking"]
    if not thinking:
        return text
    block: JSON = {}
    for part in thinking:
        block |= _select_non_empty(part)
    content = [{**block, "thinking": [{"type": "text", "text": extract_thinking(thinking)}]}]
    if text:
        content.append({"type": "text", "text": text})
    return content


def _join_reasoning_details(fragments: list[JSON]) -> list[JSON]:
    """Join OpenRouter's `reasoning_details` fragments, since a signature is valid only for a complete block."""
    blocks: list[list[JSON]] = []
    for fragment in fragments:
        if blocks and _is_continuation(blocks[-1][-1], fragment):
            blocks[-1].append(fragment)
        else:
            blocks.append([fragment])
    return [_join_reasoning_block(block) for block in blocks]


def _is_continuation(previous: JSON, fragment: JSON) -> bool:
    if fragment.get("type") not in ("reasoning.text", "reasoning.summary"):
        return False  # Encrypted blocks are not fragmented.
    if (fragment.get("type"), fragment.get("index")) != (previous.get("type"), previous.get("index")):
        return False
    return not (previous.get("signature") and fragment.get("text"))  # A signature ends its block.


def _join_reasoning_block(fragments: list[JSON]) -> JSON:
    block = dict(fragments[0])
    for fragment in fragments:
        block |= _select_non_empty(fragment)
    for name in ("text", "summary"):
        if name in block:
            block[name] = "".join(fragment.get(name) or "" for fragment in fragments)
    return block


@dataclass(eq=False)
class PartialCall:
    """The fragments of one streamed tool call."""

    id: str
    name: str = ""
    argument_fragments: list[str] = field(default_factory=list)
    other_fields: JSON = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        """Whether the argument fragments form a complete JSON object."""
        return (
            bool(self.argument_fragments)
            and self.argument_fragments[-1].rstrip().endswith("}")
            and _is_json_object("".join(self.argument_fragments))
        )

    @property
    def is_last_fragment_redundant(self) -> bool:
        """Whether the last fragment is a leading `{}`, or repeats the complete arguments."""
        first, last = self.argument_fragments[0], self.argument_fragments[-1]
        if len(self.argument_fragments) == 1:
            return first == "{}"
        return first != "{}" and last.startswith(first) and last.endswith("}") and self.join_arguments() == last

    def join_arguments(self) -> str:
        """Join the argument fragments, ignoring a leading `{}` or a trailing duplicate of the complete arguments."""
        if len(self.argument_fragments) > 1 and self.argument_fragments[0] == "{}":
            return "".join(self.argument_fragments[1:]).strip() or "{}"
        earlier = "".join(self.argument_fragments[:-1])
        if self.argument_fragments and earlier == self.argument_fragments[-1] and _is_json_object(earlier):
            return earlier
        return "".join(self.argument_fragments)


def _is_json_object(text: str) -> bool:
    return Call.parse("", "", text).problem is None


class ToolCallAssembler:
    """Groups `tool_calls` fragments into calls.

    OpenAI gives each call its own index, and sends its id and name once. Other servers give every call the same index
    or the same id, send a new id or repeat the name with each fragment, or send a complete call twice.
    """

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []
        self._latest_at_index: dict[object, PartialCall] = {}

    def add_fragment(self, fragment: JSON) -> PartialCall:
        """Append `fragment` to the call that it continues, or start a new call. Return that call."""
        function = fragment.get("function") or {}
        call_id, name = fragment.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)

        call = self._find_continued_call(fragment.get("index"), call_id, name, arguments)
        if call is None:
            call = PartialCall(call_id)
            self._calls.append(call)
        self._latest_at_index[fragment.get("index")] = call

        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if arguments:
            call.argument_fragments.append(arguments)
        call.other_fields |= _select_non_empty(fragment)
        return call

    def _find_continued_call(self, index: object, call_id: str, name: str, arguments: str) -> PartialCall | None:
        """Return the call that a fragment continues, or None if the fragment starts a new call."""
        call = self._latest_at_index.get(index)
        if call is None:
            if self._calls and not name and call_id in ("", self._calls[-1].id) and not self._calls[-1].is_complete:
                return self._calls[-1]
            return None

        has_new_id = bool(call_id and call.id and call_id != call.id)
        if not name:
            return None if has_new_id and call.is_complete else call
        if not call.name:
            return call
        if call.is_complete:
            return None
        if name == call.name:
            return None if has_new_id and not arguments else call
        is_name_continuation = bool(call.id) and not has_new_id and not call.argument_fragments
        return call if is_name_continuation else None

    def build_calls(self) -> list[JSON]:
        """Return the assembled `tool_calls` entries, without duplicates."""
        items: list[JSON] = []
        seen: set[tuple[str, str, str]] = set()
        for call in self._calls:
            arguments = call.join_arguments()
            if (call.id, call.name, arguments) in seen or not (call.name or arguments):
                continue
            if call.id:
                # A repetition of this call, complete or with only its name, is a duplicate and must not be executed.
                seen |= {(call.id, call.name, arguments), (call.id, call.name, ""), ("", call.name, "")}
            items.append({**call.other_fields, "id": call.id, "function": {"name": call.name, "arguments": arguments}})
        return items
