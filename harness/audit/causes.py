"""Classifies the differences between consecutive prompts into causes of cache misses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from harness.simulator import Prompt, PromptBlock
from harness.simulator.prompt import find_difference


@dataclass(frozen=True, eq=False)
class MissCause:
    """A cause of cache misses. `name` is its JSON value, and `advice` applies if the drop-in does not eliminate it."""

    name: str
    title: str
    advice: str
    is_avoidable: bool = True


MISSING_BREAKPOINT = MissCause(
    "markers",
    "No cache marker at the end of the history",
    "Add a top-level cache_control to each request, or mark its last message.",
)
TOOL_CHANGES = MissCause(
    "tool changes",
    "The tool list changed",
    "Change tools less often, or list them all from the start.",
)
TOOL_ORDER = MissCause("tool order", "The tools came in another order", "Keep the tools in one order.")
INSTRUCTIONS = MissCause(
    "instructions",
    "Instructions that are never cached",
    "Send them as the first message, with the role developer.",
)
SYSTEM_PROMPT = MissCause(
    "system prompt",
    "The system prompt changed",
    "Keep it fixed, and put what changes, such as the time, in the newest message.",
)
HISTORY = MissCause(
    "history",
    "Earlier messages changed",
    "Send earlier messages exactly as they were, and only append. If you trim them, do it rarely.",
)
SETTING = MissCause("setting", "A setting changed", "Keep it the same for the whole conversation.")
MODEL = MissCause("model", "The model changed", "Each model has its own cache, so switch less often.")
TTL_EXPIRED = MissCause(
    "pause",
    "The cache expired between requests",
    "Before a long pause, compact the conversation; after one, start a new conversation if the task allows.",
)
COMPACTION = MissCause(
    "compaction",
    "The history was compacted",
    "A shorter history is written to the cache once, and makes each later request cheaper.",
    is_avoidable=False,
)
PLANNED_REWRITE = MissCause(
    "planned rewrite",
    "The session rewrote its prefix",
    "The strategy chose this. `session.explain()` gives the reason for each rewrite.",
    is_avoidable=False,
)
UNKNOWN_CAUSE = MissCause(
    "unknown",
    "The log does not show the cause",
    "This log has no request bodies. The tools, the system prompt or a setting may have changed, or the vendor may "
    "have missed. To find out, record the agent with `harness run --no-mend --record FILE -- COMMAND`.",
    is_avoidable=False,
)
UNEXPLAINED = MissCause(
    "unexplained",
    "Misses that the logged requests do not explain",
    "The log's usage shows less caching than the simulator gives. The vendor may have missed by chance, or the log may "
    "leave out what changed: the tools, a setting or the order of keys.",
    is_avoidable=False,
)

MIN_UNEXPLAINED_TOKENS = 1024
"""A smaller excess is attributed to rounding in the simulator, and is not reported."""
UNKNOWN_CAUSES = (UNKNOWN_CAUSE, UNEXPLAINED)

FRAMEWORKS = ("Agno", "Google ADK", "LangChain", "LiteLLM", "LlamaIndex", "pydantic-ai", "Strands")
"""The frameworks that write no session log, and that a request log does not identify."""
FRAMEWORK_SETTINGS: dict[MissCause, dict[str, str]] = {
    MISSING_BREAKPOINT: {
        "LangChain": "add AnthropicPromptCachingMiddleware()",
        "pydantic-ai": "add the Caching() capability",
        "Strands": 'give the model cache_config=CacheConfig(strategy="auto")',
        "Google ADK": "give the App context_cache_config=ContextCacheConfig()",
        "LlamaIndex": "give the Anthropic model cache_idx=-1",
        "LiteLLM": "set cache_control_injection_points",
        "Claude Code": "unset DISABLE_PROMPT_CACHING",
    },
    SYSTEM_PROMPT: {
        "Agno": "turn off add_datetime_to_context",
        "Google ADK": "put the constant text in static_instruction",
    },
    HISTORY: {
        "Agno": "raise num_history_runs, which is 3 by default",
        "Strands": "raise SlidingWindowConversationManager's window_size, which is 40 by default",
    },
    TOOL_CHANGES: {"harness": 'use strategy="auto", which is the default'},
    TTL_EXPIRED: {
        "LangChain": 'on Claude, use AnthropicPromptCachingMiddleware(ttl="1h")',
        "pydantic-ai": 'use Caching("1h") on Claude, or Caching("12h") on GPT',
        "Strands": 'use CacheConfig(ttl="1h") on Claude, or "12h" on GPT',
        "Claude Code": 'set promptCacheTtl, and for sub-agents subagentPromptCacheTtl, to "1h" in settings.json',
        "pi": "set PI_CACHE_RETENTION=long",
        "harness": "pass the long TTL, in seconds, as Session(cache_ttl=)",
    },
}
"""For each cause, the setting that fixes it in each framework or program that has one."""

_OPTIMIZED_CAUSES = (MISSING_BREAKPOINT, INSTRUCTIONS, TOOL_ORDER)
_END_OF_SECTION = PromptBlock("", "", key=-1, tokens=0)
_CAUSES_BY_KIND = {
    "setting": SETTING,
    "system": SYSTEM_PROMPT,
    "tool": TOOL_CHANGES,
    "preamble": TOOL_CHANGES,
    "change": TOOL_CHANGES,
}


@dataclass(frozen=True)
class PromptChange:
    """A position at which a prompt differs from the previous prompt of its conversation."""

    cause: MissCause
    path: str
    description: str
    offset: int = 0
    """The number of tokens that precede the change in the later prompt."""

    def __str__(self) -> str:
        return f"{self.path}: {self.description}" if self.path else ""

    @property
    def is_tool_change(self) -> bool:
        """Whether the tool set or the tool order changed."""
        return self.cause in (TOOL_CHANGES, TOOL_ORDER)


def find_first_change(earlier: Prompt, later: Prompt) -> PromptChange | None:
    """Return the first difference between the prompts, or None if `later` extends `earlier`."""
    first_difference = find_difference(earlier, later)
    if first_difference is None:
        return None
    block = first_difference.block
    cause = _CAUSES_BY_KIND.get(block.kind, HISTORY)
    if block.path == "model":
        cause = MODEL
    elif block.kind == "tool" and _count_tool_keys(earlier) == _count_tool_keys(later):
        cause = TOOL_ORDER
    elif block.kind == "tool" and all(other.label != block.label for other in later.blocks):
        first_difference = first_difference._replace(change="removed")  # A different tool now has its index.
    return PromptChange(
        cause, block.path, str(first_difference).removeprefix(f"{block.path}: "), first_difference.shared_tokens
    )


def find_changes(earlier: Prompt, later: Prompt) -> list[PromptChange]:
    """Return the first change, then the first change in each other section: settings, tools, system prompt, history."""
    first = find_first_change(earlier, later)
    if first is None or first.cause is MODEL:
        return [first] if first else []
    changes = [first]
    old_sections, new_sections = _split_sections(earlier), _split_sections(later)
    offsets = {
        id(block): total - block.tokens for block, total in zip(later.blocks, later.cumulative_tokens, strict=True)
    }
    for cause, new in new_sections.items():
        if cause is (TOOL_CHANGES if first.is_tool_change else first.cause):
            continue
        # Only the history can grow without a miss. In other sections, a sentinel makes an appended block differ.
        end = [] if cause is HISTORY else [_END_OF_SECTION]
        change = find_first_change(replace(earlier, blocks=old_sections[cause] + end), replace(later, blocks=new + end))
        if change:
            start = offsets[id(new[0])] if new else first.offset
            changes.append(replace(change, offset=max(start + change.offset, first.offset)))
    return changes


def _split_sections(prompt: Prompt) -> dict[MissCause, list[PromptBlock]]:
    """Group the blocks by section. A tool or system block that follows a message belongs to the history."""
    sections: dict[MissCause, list[PromptBlock]] = {SETTING: [], TOOL_CHANGES: [], SYSTEM_PROMPT: [], HISTORY: []}
    for block in prompt.blocks:
        sections[HISTORY if sections[HISTORY] else _CAUSES_BY_KIND.get(block.kind, HISTORY)].append(block)
    return sections


def compute_miss_ratios(changes: Sequence[PromptChange], earlier: Prompt, later: Prompt) -> list[Decimal]:
    """Return each change's fraction of a miss. A repeated block is divided equally among the changes before it."""
    if len(changes) == 1:
        return [Decimal(1)]
    repeated_keys = {block.key for block in earlier.blocks}
    weights = [Decimal(0)] * len(changes)
    for block, total in zip(later.blocks, later.cumulative_tokens, strict=True):
        if block.key in repeated_keys:
            indexes = [index for index, change in enumerate(changes) if change.offset < total]
            for index in indexes:
                weights[index] += Decimal(block.tokens) / len(indexes)
    weight_sum = sum(weights)
    return [weight / weight_sum if weight_sum else Decimal(1) / len(changes) for weight in weights]


def _count_tool_keys(prompt: Prompt) -> Counter[int]:
    return Counter(block.key for block in prompt.blocks if block.kind == "tool")


def attribute_saving(optimizations: tuple[str, ...], changes: Sequence[PromptChange]) -> tuple[MissCause, str]:
    """Return the cause to which the drop-in's saving on one request is attributed, and a description of the change.

    A tool change takes precedence, because a cache breakpoint alone would not have prevented that miss.
    """
    if change := next((change for change in changes if change.is_tool_change), None):
        return change.cause, str(change)
    fallback = changes[0].cause if changes else TOOL_CHANGES
    return next((cause for cause in _OPTIMIZED_CAUSES if cause.name in optimizations), fallback), ""
