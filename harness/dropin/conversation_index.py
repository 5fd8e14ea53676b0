"""Identifies a request's conversation by the longest prefix of its history that was itself a request.

Two users can send the same messages with different tools. A step is therefore stored under the first call id and the
first signature of its response, which only its own conversation knows. A match on one of these is verified. An id
that the drop-in did not see in a response, such as one in a few-shot example, verifies nothing. The prompt of an
unverified match is reused only if it exposes no tool that the client does not list, and never with its moved text.

For clients that replay no id, a step is also stored under two hashes: of its system prompt and history, and of its
history before the newest input. The second still matches after a change to the system prompt or to that input.
A response that the vendor stores is also found by its id.
"""

import hashlib
import itertools
import re
from dataclasses import dataclass, field, replace

import msgspec

from harness.dropin.caching import hash_json
from harness.dropin.reminders import Reminder, load_reminders, save_reminders
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.state import (
    HistoryRecord,
    OptimizerState,
    PromptSnapshot,
    StaticPrefixRecord,
    StepRecord,
    TransientTail,
)
from harness.providers.splicer import Splicer
from harness.providers.splicer_types import Item

MAX_LOOKBACK_REPLIES = 256
MAX_TRANSIENT_ITEMS = 8
_ITEM_HASH_LENGTH = 12
_RANDOM_ID_PATTERN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{8}")  # Excludes sequential ids such as call_0.


@dataclass(frozen=True)
class PrefixMatch:
    """The earlier `step` that a request continues. Its reply follows the request's first `item_count` items."""

    step: StepRecord
    prompt: PromptSnapshot | None
    """The step's prompt, or None if it is unknown or may belong to another conversation."""
    item_count: int
    unseen_replies: list[Item]
    """The reply items after the step's own reply, which were generated under an unknown prompt."""
    unseen_index: int
    """The index of the first item after the step's own reply."""
    is_verified: bool
    """Whether the history has a call id or signature that the drop-in saw in a response to this conversation."""
    common_count: int
    """The number of leading items that are unchanged since the step."""
    changed_tail: TransientTail
    """The end of the step's history that the client has since removed or changed."""
    reminders: list[Reminder]
    """The turn-scoped messages that the step's request had."""


@dataclass(frozen=True)
class ConversationMatch:
    """The earlier requests of a conversation."""

    previous: PrefixMatch | None = None
    """The latest step whose history the request repeats."""
    latest: StepRecord | None = None
    """The latest step that received one of the history's replies."""
    is_history_edited: bool = False
    """Whether the client dropped or edited an item that precedes the input of `latest`."""
    changed_tail: TransientTail = field(default_factory=TransientTail)
    """The end of the history of `latest` that the client has since removed or changed."""
    has_skipped_steps: bool = False
    """Whether the history has replies after that of `latest`."""


class ConversationIndex:
    """Loads and saves the records of one request. `scope` is a hash of the credential, the host and the model."""

    def __init__(self, state: OptimizerState, splicer: Splicer, scope: str, request: ParsedRequest) -> None:
        self._state = state
        self._splicer = splicer
        self._scope = scope
        self._request = request
        self._root = hash_json([scope, request.system_item_count])
        self._prefix_hashers = {request.system_item_count: hashlib.sha256(self._root.encode())}

    def find_conversation(self) -> ConversationMatch:
        """Return the recorded steps that the request continues. There are none for a new conversation."""
        if self._request.previous_id:
            return self._find_stored_response(self._build_key("response", self._request.previous_id))
        items = self._request.items
        ends = (
            index
            for index in range(len(items) - 1, 0, -1)
            if items[index].kind == "reply" and items[index - 1].kind != "reply"
        )
        last_end = next(ends, None)
        if last_end is None:
            return ConversationMatch()
        ((latest, is_identified),) = self._load_steps([last_end])
        previous, has_skipped_steps = self._build_match(last_end, latest, is_identified=is_identified), latest is None
        if previous is None:
            earlier_ends = list(itertools.islice(ends, MAX_LOOKBACK_REPLIES))
            for end, (step, is_identified) in zip(earlier_ends, self._load_steps(earlier_ends), strict=True):
                previous = self._build_match(end, step, is_identified=is_identified)
                if latest is None and (previous or is_identified):
                    latest, last_end = step, end
                if previous:
                    break
        if latest is None:
            return ConversationMatch()
        tail = self._compare_history(latest.history, last_end)
        return ConversationMatch(previous, latest, tail is None, tail or TransientTail(), has_skipped_steps)

    def _find_stored_response(self, key: str) -> ConversationMatch:
        step = self._state.get_records([key], StepRecord).get(key)
        if step is None:
            return ConversationMatch()
        prompt = self._state.get_prompt(step.prompt_key, self._splicer) if step.prompt_key else None
        return ConversationMatch(PrefixMatch(step, prompt, 0, [], 0, True, 0, TransientTail(), []), step)

    def load_static_prefix(self, system_digest: str) -> StaticPrefixRecord | None:
        """Return the record of the request's tool set with the system prompt `system_digest`, or None if it is new."""
        key = self._build_key(system_digest, self._request.offered_digest)
        return self._state.get_records([key], StaticPrefixRecord).get(key)

    def save_static_prefix(self, system_digest: str, static_prefix: StaticPrefixRecord) -> None:
        """Store `static_prefix` under the request's tool set and the system prompt `system_digest`."""
        self._state.put_record(self._build_key(system_digest, self._request.offered_digest), static_prefix)

    def save_step(self, step: StepRecord, prompt: PromptSnapshot | None, reminders: list[Reminder]) -> None:
        """Store `prompt` and `reminders`, and store `step` under its reply identifiers and its history's hashes."""
        request, end = self._request, len(self._request.items)
        if prompt:
            self._state.put_prompt(prompt)
        if request.system_texts:
            self._state.put_outline(request.system_text_digest, request.system_texts)
        base_count = max(self._find_input_start(end), end - MAX_TRANSIENT_ITEMS)
        history = HistoryRecord(base_count, self._hash_prefix(base_count), self._summarize_items(base_count, end))
        reminder_keys = save_reminders(self._state, reminders, step.reminder_keys)
        step = msgspec.structs.replace(step, history=history, reminder_keys=reminder_keys)

        if step.response_id:
            self._state.put_record(self._build_key("response", step.response_id), step)
        if request.previous_id:
            return
        for key in self._build_identifier_keys(step.call_id, step.signature):
            self._state.put_record(key, step)
        history_keys = self._build_history_keys(end)
        existing_steps = self._state.get_records(history_keys, StepRecord)
        for key in history_keys:
            other = existing_steps.get(key, step)
            is_ambiguous = other.is_ambiguous or _identify_request(other) != _identify_request(step)
            self._state.put_record(key, msgspec.structs.replace(step, is_ambiguous=is_ambiguous))

    # Keys

    def _build_key(self, *values: str) -> str:
        return hash_json([self._scope, *values])

    def _build_identifier_keys(self, call_id: str, signature: str) -> list[str]:
        return [self._build_key(identifier) for identifier in select_unique_identifiers(call_id, signature)]

    def _build_history_keys(self, end: int) -> list[str]:
        """Return the exact key and the approximate key of a request with the history `items[:end]`."""
        stem_count = min(end, max(self._find_input_start(end), self._request.system_item_count + 1))
        stem_key = self._hash_prefix(stem_count)
        return [self._build_key(self._request.system_text_digest, self._hash_prefix(end)), stem_key]

    def _hash_prefix(self, end: int) -> str:
        """Return the hash of `items[:end]` without the leading system messages."""
        start = max((index for index in self._prefix_hashers if index <= end), default=None)
        if start is None:
            return ""
        hasher = self._prefix_hashers[end] = self._prefix_hashers[start].copy()
        hasher.update("".join([item.identity for item in self._request.items[start:end]]).encode())
        return hasher.hexdigest()[:32]

    def _find_input_start(self, end: int) -> int:
        while end > self._request.system_item_count and self._request.items[end - 1].kind != "reply":
            end -= 1
        return end

    def _summarize_items(self, start: int, end: int) -> tuple[tuple[str, int], ...]:
        return tuple((item.identity[:_ITEM_HASH_LENGTH], item.part_count) for item in self._request.items[start:end])

    # Matching

    def _load_steps(self, ends: list[int]) -> list[tuple[StepRecord | None, bool]]:
        """For each reply index in `ends`, return the step that received it, and whether an identifier proves that."""
        keys = {
            end: (
                self._build_identifier_keys(*find_reply_identifiers(self._get_reply_items(end))),
                self._build_history_keys(end),
            )
            for end in sorted(ends)
        }
        steps = self._state.get_records(itertools.chain(*itertools.chain(*keys.values())), StepRecord)
        results = []
        for identifier_keys, history_keys in map(keys.__getitem__, ends):
            key = next((key for key in (*identifier_keys, *history_keys) if key in steps), "")
            step = steps.get(key)
            results.append((None if step is None or step.is_ambiguous else step, key in identifier_keys))
        return results

    def _compare_history(self, history: HistoryRecord, end: int) -> TransientTail | None:
        """Return the end of `history` that `items[:end]` does not repeat, or None if an earlier item differs."""
        if not self._find_input_start(end) <= history.base_count <= end:
            return None
        if self._hash_prefix(history.base_count) != history.base_digest:
            return None
        tail = self._summarize_items(history.base_count, end)
        for index, (old, new) in enumerate(zip(history.tail, tail, strict=False)):
            if old != new:
                later_count, removed_parts = len(history.tail) - index - 1, old[1] - new[1]
                return (
                    TransientTail(later_count, removed_parts) if removed_parts > 0 else TransientTail(later_count + 1)
                )
        # Items that were inserted after the end of `history` shift its splices, as an edit does.
        return TransientTail(len(history.tail) - len(tail)) if len(tail) <= len(history.tail) else None

    def _build_match(self, end: int, step: StepRecord | None, *, is_identified: bool) -> PrefixMatch | None:
        tail = self._compare_history(step.history, end) if step else None
        if step is None or tail is None:
            return None
        reply = self._get_reply_items(end)
        # An identifier that is missing is no mismatch: some clients replay calls as text, or without ids.
        pairs = zip((step.call_id, step.signature), find_reply_identifiers(reply), strict=True)
        is_another_reply = not is_identified and any(recorded and sent and recorded != sent for recorded, sent in pairs)
        if is_another_reply and any(item.bound or item.signature for item in reply):
            return None
        is_verified = (
            is_identified or self._quotes_call_id(step, end, len(reply)) or (step.is_verified and not is_another_reply)
        )
        common_count = step.history.base_count + len(step.history.tail) - tail.item_count

        prompt = self._state.get_prompt(step.prompt_key, self._splicer) if step.prompt_key else None
        if prompt and not (is_verified or self._exposes_only_offered_tools(prompt)):
            if not step.has_unchanged_tools:
                return None
            # The prompt may be another user's, so omit it. The tool set is stable, so caching a new list will save.
            prompt = None
        reminders = load_reminders(self._state, step.reminder_keys) if prompt and is_verified else []
        if prompt and any(tail):
            prompt = self._shift_splices(prompt, common_count, end)
        if prompt is None or reminders is None:
            prompt, reminders = None, []
        if reminders and reminders[-1].item_index > common_count:
            reminders[-1] = reminders[-1]._replace(item_index=end)

        unseen_index = end + len(reply)
        unseen_replies = [item for item in self._request.items[unseen_index:] if item.kind == "reply"]
        return PrefixMatch(step, prompt, end, unseen_replies, unseen_index, is_verified, common_count, tail, reminders)

    def _quotes_call_id(self, step: StepRecord, start: int, item_count: int) -> bool:
        """Return whether the reply at `start` contains the call id of `step`. Some clients replay calls as text."""
        reply = self._request.contents[start : start + item_count]
        return bool(_RANDOM_ID_PATTERN.search(step.call_id)) and step.call_id.encode() in msgspec.json.encode(reply)

    def _shift_splices(self, prompt: PromptSnapshot, common_count: int, end: int) -> PromptSnapshot | None:
        """Return `prompt` with the splices that followed removed items at `end`, or None if one no longer fits."""
        patch = prompt.patch
        if max([patch.late_system_index, *(splice.index for splice in patch.splices)]) < common_count:
            return prompt
        splices = tuple(replace(splice, index=min(splice.index, end)) for splice in patch.splices)
        clamped_indexes = (
            min(splice.index, end) for splice in patch.splices if splice.notice and splice.index > common_count
        )
        if any(self._request.items[index - 1].kind != "result" for index in clamped_indexes):
            return None
        return replace(
            prompt, patch=replace(patch, splices=splices, late_system_index=min(patch.late_system_index, end))
        )

    def _get_reply_items(self, start: int) -> list[Item]:
        items, end = self._request.items, start
        while end < len(items) and items[end].kind == "reply":
            end += 1
        return items[start:end]

    def _exposes_only_offered_tools(self, prompt: PromptSnapshot) -> bool:
        prompt_tools, offered = prompt.prompt_tools, self._request.offered
        return not prompt_tools.unused_bytes and all(
            offered.get(name) == tool for name, tool in prompt_tools.visible.items()
        )


def _identify_request(step: StepRecord) -> object:
    return step.offered_digest, step.system_text_digest, step.history


def select_unique_identifiers(call_id: str, signature: str) -> list[str]:
    """Return those of `call_id` and `signature` that no other conversation can have."""
    identifiers = (call_id if _RANDOM_ID_PATTERN.search(call_id) else "", signature)
    return [identifier for identifier in identifiers if identifier]


def find_reply_identifiers(reply: list[Item]) -> tuple[str, str]:
    """Return the first call id and the first signature in the items of `reply`. Either can be empty."""
    call_id = next((call.id for item in reply for call in item.calls), "")
    return call_id, next((item.signature for item in reply if item.signature), "")
