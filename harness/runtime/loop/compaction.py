"""Replaces the history with a summary that the model writes. This is done client-side, so it works on any provider."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from harness.engine import commands, request_planning
from harness.engine.events import UserMessageAdded
from harness.engine.history import History
from harness.engine.history_edits import format_result_as_json
from harness.engine.request_costs import estimate_history_tokens, estimate_input_tokens
from harness.model.content import text_of
from harness.model.errors import ContextWindowError, MediaError, ReplyError, StateError
from harness.model.messages import Reply
from harness.planning.pricing.cost_model import is_compaction_cost_effective
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.loop.model_request import ModelRequester
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls.history_tool import offer_history_tool

WINDOW_USAGE_THRESHOLD = 0.8
"""The fraction of the context window above which the history is compacted. The remainder is for the summary."""
MIN_FREED_WINDOW_FRACTION = 0.1
"""The minimum fraction of the context window that a compaction must free. The tools and system prompt remain."""
MAX_KEPT_STEPS = 3
MAX_KEPT_TOKENS = 10_000
"""The maximum size of the final steps that a compaction for cost keeps verbatim."""
DEFAULT_CHUNK_CHARS = 100_000
MIN_CHUNK_CHARS = 2_000
SUMMARY_PROMPT = (
    "Summarise the conversation so far for your own later use, as the rest will be removed. Quote the user's current "
    "request, and keep every decision, name, figure and result that still matters, what has been done, and what is "
    "left to do. Call no tool, and answer with the summary alone."
)


class SummarizerFactory(Protocol):
    """Creates the internal sub-agent that writes a summary."""

    def __call__(self, *, fork: bool) -> SessionComponents:
        """Return a new sub-agent, which has the session's history if `fork` is true."""


@dataclass(frozen=True)
class DueCompaction:
    """A compaction that `auto_compact` requires before the next request.

    Attributes:
        kept_steps: The number of final steps to keep verbatim.
        is_optional: Whether it only reduces cost, so that the run continues if it fails.
    """

    kept_steps: int = 0
    is_optional: bool = False


class Compactor:
    """Decides when to compact one session's history, and performs the compaction."""

    def __init__(self, registry: ToolRegistry, spawn_summarizer: SummarizerFactory) -> None:
        self.event_log = registry.event_log
        self._registry = registry
        self._spawn_summarizer = spawn_summarizer

    @atomic
    def find_due_compaction(self) -> DueCompaction | None:
        """Return the compaction that `auto_compact` requires before the next request, if any."""
        engine = self.event_log.engine
        state, capabilities = engine.state, engine.caps
        history, cache = state.history, state.ledger.cache
        if not state.settings.auto_compact or history.is_paused:
            return None
        if cache.prompt_tokens:
            total_tokens, static_tokens = cache.prompt_tokens + cache.output_tokens, cache.baseline_tokens
        elif history.exchanges and state.ledger.usage.prompt is None:  # The server omits `usage`.
            static_tokens = round(
                (len(state.settings.system) + history.prefix.prompt_tools.size_bytes) / capabilities.bytes_per_token
            )
            total_tokens = static_tokens + round(estimate_history_tokens(history.exchanges, capabilities))
        else:
            return None
        total_tokens += estimate_input_tokens(history.build_pending_input(), capabilities)
        if (
            capabilities.window
            and total_tokens > WINDOW_USAGE_THRESHOLD * capabilities.window
            and total_tokens - static_tokens > MIN_FREED_WINDOW_FRACTION * capabilities.window
        ):
            return DueCompaction()
        if state.settings.auto_compact != "cheapest" or not cache.prompt_tokens:
            return None

        kept_steps, kept_tokens = _choose_kept_steps(history)
        ratios, now = request_planning.get_price_ratios(engine), self.event_log.tree.clock()
        if is_compaction_cost_effective(
            cache, capabilities, ratios, now, kept_tokens=kept_tokens, mid_loop=history.is_in_tool_loop
        ):
            return DueCompaction(kept_steps, is_optional=True)
        return None

    def compact_history(self, instructions: str = "", keep: int = 0) -> EffectGenerator[None]:
        """Replace all but the last `keep` steps with a summary. `instructions` are appended to the summary prompt."""
        if not self._has_history_to_summarize(keep):
            return
        prompt = f"{SUMMARY_PROMPT}\n{instructions}".strip()
        try:
            # A fork's request has the session's prefix, so it reads the history from the prompt cache.
            reply = yield from self._request_summary(prompt, fork=True)
        except (ContextWindowError, MediaError):
            reply = Reply()
        if _is_complete_text(reply) and not reply.calls:
            self._replace_history(reply.text, covered_messages=[], keep=keep)
        else:
            summary, covered_messages = yield from self._summarize_in_chunks(prompt)
            self._replace_history(summary, covered_messages=covered_messages, keep=0 if covered_messages else keep)
        yield from self.event_log.wait_until_saved()

    @atomic
    def _has_history_to_summarize(self, keep: int) -> bool:
        history = self.event_log.state.history
        if history.batch.open_calls:
            raise StateError(
                "Cannot compact while a call waits for approval or a result. "
                "Answer each call in `pending`, and call run() first."
            )
        if keep:
            return len(history.exchanges) > keep
        return bool(history.exchanges) or history.has_pending_input

    @atomic
    def _replace_history(self, summary: str, *, covered_messages: list[UserMessageAdded], keep: int) -> None:
        if self.event_log.state.settings.auto_compact == "cheapest":
            offer_history_tool(self._registry)
        commands.compact_history(self.event_log.engine, summary, covered=covered_messages, keep=keep)

    def _request_summary(self, prompt: str, *, fork: bool) -> EffectGenerator[Reply]:
        summarizer = self._spawn_summarizer(fork=fork)
        _add_summary_prompt(summarizer.event_log, prompt)
        return (yield from ModelRequester(summarizer.connection, summarizer.registry, summarizer.hooks).request_reply())

    def _summarize_in_chunks(self, instruction: str) -> EffectGenerator[tuple[str, list[UserMessageAdded]]]:
        """Summarize the history as chunks of plain text. Return the summary and the unsent messages that it covers."""
        # A chunk has as many characters as the context window has tokens, so it fits with a wide margin.
        chunk_chars = self._registry.connection.endpoint.caps.window or DEFAULT_CHUNK_CHARS
        transcript, covered_messages = self._build_transcript(max_unsent_chars=chunk_chars // 2)
        summary, start = "", 0
        while start < len(transcript):
            chunk = transcript[start : start + chunk_chars]
            prompt = f"[Summary of what came before]\n{summary}\n[Transcript]\n{chunk}\n[End]\n{instruction}"
            try:
                reply = yield from self._request_summary(prompt, fork=False)
            except ContextWindowError:
                chunk_chars = len(chunk) // 2
                if chunk_chars < MIN_CHUNK_CHARS:
                    raise
                continue
            if not _is_complete_text(reply):
                raise ReplyError("The model's summary was empty or incomplete, so the history is unchanged.")
            summary, start = reply.text, start + chunk_chars
        return summary, covered_messages

    @atomic
    def _build_transcript(self, *, max_unsent_chars: int) -> tuple[str, list[UserMessageAdded]]:
        """Return the history as text, and the unsent messages, which it includes if they exceed `max_unsent_chars`."""
        history = self.event_log.state.history
        lines = list(_iter_transcript_lines(history))
        unsent_text = text_of(history.outbox.content)
        covered_messages = list(history.outbox.messages) if len(unsent_text) > max_unsent_chars else []
        if covered_messages:
            lines.append(f"User: {unsent_text}")
        return "\n".join(line for line in lines if line), covered_messages


def _choose_kept_steps(history: History) -> tuple[int, int]:
    """Return the largest number of final steps that fit in `MAX_KEPT_TOKENS`, and their token count."""
    for step_count in range(min(MAX_KEPT_STEPS, len(history.exchanges) - 1), 0, -1):
        removed_prefix = history.exchanges[-step_count].prefix  # The prompt of the first step that is kept.
        if removed_prefix and 0 <= history.prefix.prompt_tokens - removed_prefix.prompt_tokens <= MAX_KEPT_TOKENS:
            return step_count, history.prefix.prompt_tokens - removed_prefix.prompt_tokens
    return 0, 0


def _is_complete_text(reply: Reply) -> bool:
    return reply.stop == "end" and bool(reply.text.strip())


@atomic
def _add_summary_prompt(event_log: EventLog, prompt: str) -> None:
    commands.add_user_message(event_log.engine, (), suffix=prompt)


def _iter_transcript_lines(history: History) -> Iterator[str]:
    for exchange in history.exchanges:
        yield from map(format_result_as_json, exchange.input.results)
        yield exchange.injected.unprivileged_text
        if user_text := text_of(exchange.input.content):
            yield f"User: {user_text}"
        if exchange.reply.text:
            yield f"You: {exchange.reply.text}"
    yield from map(format_result_as_json, history.batch.get_ordered_results())
    yield history.outbox.summary
