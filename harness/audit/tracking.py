"""Assigns each logged request to a conversation by comparing message histories."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.simulator import Prompt, PromptBlock
from harness.simulator.prompt import find_difference

MAX_CONVERSATIONS = 1024
"""The number of conversations tracked at once. Above it, the least recently used one is evicted."""
MIN_OVERLAP_TOKENS = 1024
"""The minimum overlap that identifies a sliding window which keeps at most half of the previous request's blocks."""

PREFIX_KINDS = ("setting", "preamble", "tool", "system")
REPLY_KINDS = ("assistant", "call", "reasoning")
BLOCK_KINDS = (*PREFIX_KINDS, *REPLY_KINDS, "user", "result", "media", "change", "hosted")
"""Every kind of block that a prompt can have."""


@dataclass(eq=False)
class LoggedConversation:
    """A conversation as of its latest request."""

    number: int
    prompt: Prompt
    history: dict[int, int]
    """The token count of each block after the static prefix, by block key."""
    reply_count: int

    @property
    def first_block_key(self) -> int | None:
        """The key of the first history block, or None if the history is empty."""
        return next(iter(self.history), None)


class LogConversationTracker:
    """Tracks interleaved conversations. A request that branches from a conversation starts a new one."""

    def __init__(self) -> None:
        self.conversation_count = 0
        self._conversations: deque[LoggedConversation] = deque()
        self.untracked_count = 0
        """The number of requests that continued an evicted conversation, and so could not be compared."""
        self._evicted_keys: set[int] = set()  # The first and last history blocks of each evicted conversation.

    def track_request(self, prompt: Prompt) -> tuple[LoggedConversation, Prompt | None]:
        """Return the conversation of `prompt` and its previous prompt, which is None for a new conversation."""
        history = {block.key: block.tokens for block in prompt.blocks if block.kind not in PREFIX_KINDS}
        runs = groupby(prompt.blocks, key=lambda block: block.kind in REPLY_KINDS)
        reply_count = sum(is_reply for is_reply, _ in runs)
        latest = LoggedConversation(self.conversation_count + 1, strip_text(prompt), history, reply_count)
        known = self._find_closest(latest)
        if known is None or _is_branch(known.prompt, prompt):
            self.conversation_count += 1
            self.untracked_count += known is None and reply_count > 0 and not self._evicted_keys.isdisjoint(history)
            self._conversations.append(latest)
            if len(self._conversations) > MAX_CONVERSATIONS:
                keys = list(self._conversations.popleft().history)
                self._evicted_keys.update(keys[:1], keys[-1:])
            return latest, None
        earlier = known.prompt
        known.prompt = latest.prompt
        known.history = history
        known.reply_count = reply_count
        self._conversations.remove(known)
        self._conversations.append(known)
        return known, earlier

    def _find_closest(self, latest: LoggedConversation) -> LoggedConversation | None:
        """Return the conversation that `latest` directly extends, or else the one with the largest history overlap."""
        if not latest.reply_count:
            return None
        scores = {}
        for known in reversed(self._conversations):
            if known.prompt.api != latest.prompt.api:
                continue
            common = known.history.keys() & latest.history.keys()
            if not common:
                continue
            tokens = sum(known.history[key] for key in common)
            is_window = latest.first_block_key in common and next(reversed(known.history)) in common
            is_window = is_window and tokens >= MIN_OVERLAP_TOKENS
            if known.first_block_key == latest.first_block_key or 2 * len(common) > len(known.history) or is_window:
                is_next = len(common) == len(known.history) and latest.reply_count <= known.reply_count + 1
                scores[known] = is_next, tokens
        max_score = max(scores.values(), default=None)
        closest = [known for known in scores if scores[known] == max_score]

        def compute_distance(known: LoggedConversation) -> tuple[bool, int]:
            return find_difference(known.prompt, latest.prompt) is not None, len(known.history)

        return min(closest, key=compute_distance, default=None)


def strip_text(prompt: Prompt) -> Prompt:
    """Return a copy of `prompt` with only the block keys and token counts that comparisons need."""
    blocks = [
        PromptBlock(b.path, b.kind, b.key, b.tokens, label=b.label, is_comparable=b.is_comparable)
        for b in prompt.blocks
    ]
    return Prompt(
        prompt.api,
        prompt.model,
        {},
        {},
        blocks,
        hidden_blocks=prompt.hidden_blocks,
        overhead_tokens=prompt.overhead_tokens,
    )


def _is_branch(earlier: Prompt, later: Prompt) -> bool:
    first_difference = find_difference(earlier, later)
    return first_difference is not None and not count_repeated_tokens(earlier, later, first_difference.shared_tokens)


def count_repeated_tokens(earlier: Prompt, later: Prompt, start: int) -> int:
    """Count the tokens in blocks that both prompts contain after their first `start` tokens."""

    def iter_remaining_blocks(prompt: Prompt) -> Iterator[PromptBlock]:
        for block, total in zip(prompt.blocks, prompt.cumulative_tokens, strict=True):
            if total > start and block.is_comparable:
                yield block

    earlier_keys = {block.key for block in iter_remaining_blocks(earlier)}
    return sum(block.tokens for block in iter_remaining_blocks(later) if block.key in earlier_keys)
