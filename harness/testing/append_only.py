"""The assertion that each request extends the previous one of its conversation, and reads it from the prompt cache."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import Any

from harness.model.content import JSON
from harness.simulator import Prompt, SimulatedExchange, Simulator, first_difference, models
from harness.simulator.cache import GEMINI_UNCACHED_TAIL_TOKENS, RequestCachePolicy

# These keys are per-request options, and are not part of the cached prompt.
_REQUEST_OPTION_KEYS = frozenset(
    {
        "cache_control",
        "cachePoint",
        "diagnostics",
        "extra_headers",
        "generation_config",
        "prompt_cache_breakpoint",
        "prompt_cache_options",
        "stream",
        "stream_options",
        "tool_choice",
        "toolChoice",
    }
)

_REPLY_KINDS = ("assistant", "reasoning", "call", "hosted")
_HISTORY_KINDS = (*_REPLY_KINDS, "user", "media", "result")

_JsonPath = tuple[str, ...]


def assert_append_only(requests: Simulator | Iterable[JSON]) -> None:
    """Assert that the previous request of each conversation is a prefix of the next.

    Args:
        requests: A simulator, or JSON request bodies. With a simulator, each conversation is checked separately,
            including those of sub-agents, and each request must also read its predecessor from the cache. Bodies, on
            any API, are treated as one conversation.

    Raises:
        AssertionError: A request changed the prefix or missed the cache, or no conversation has two requests. The
            message names the first such request and the difference.
    """
    __tracebackhide__ = True
    failures = _check_simulator(requests) if isinstance(requests, Simulator) else _check_bodies(requests)
    pair_count = 0
    for failure in failures:
        pair_count += 1
        if failure:
            raise AssertionError(failure)
    if not pair_count:
        raise AssertionError("No conversation has two requests, so there is nothing to compare.")


def _check_bodies(bodies: Iterable[JSON]) -> Iterator[str | None]:
    for number, (earlier, later) in enumerate(pairwise(bodies), 2):
        difference = find_body_difference(earlier, later)
        yield difference and f"Request {number} does not extend request {number - 1}: {difference}"


def _check_simulator(simulator: Simulator) -> Iterator[str | None]:
    """Yield a failure message, or None, for each request that continues a conversation."""
    exchanges = [exchange for exchange in simulator.exchanges if exchange.status == 200]
    prompts = [exchange.prompt for exchange in exchanges]
    is_cache_reliable = simulator.hit_rate == 1 and not simulator.ignore and not simulator.off
    for index, exchange in enumerate(exchanges):
        previous = _find_previous_request(prompts[:index], exchange.prompt)
        if previous is None:
            continue
        if difference := first_difference(prompts[previous], exchange.prompt):
            yield f"Request {index + 1} does not extend request {previous + 1}: {difference}"
        elif is_cache_reliable and _is_cache_miss(exchanges[previous], exchange):
            yield (
                f"Request {index + 1} extends request {previous + 1}, but read only {exchange.usage.cache_read:,} of "
                f"its {prompts[previous].tokens:,} tokens from the cache. Check its cache breakpoints and cache key."
            )
        else:
            yield None


def _find_previous_request(earlier: Sequence[Prompt], prompt: Prompt) -> int | None:
    """Return the index in `earlier` of the request that `prompt` continues, or None if it starts a conversation."""
    latest_first = range(len(earlier) - 1, -1, -1)
    reply_count = _count_replies(prompt)
    for index in latest_first:
        if _count_replies(earlier[index]) >= reply_count - 1 and not first_difference(earlier[index], prompt):
            return index
    if not reply_count:
        return None

    # The prefix changed, or the client inserted an assistant message. Select the request with the most similar history.
    keys = _get_history_keys(prompt)
    scores = {index: _score_similarity(_get_history_keys(earlier[index]), keys) for index in latest_first}
    best_score = max(scores.values(), default=(0, 0))
    candidates = [index for index, score in scores.items() if score == best_score > (0, 0)]
    return min(candidates, key=lambda index: bool(first_difference(earlier[index], prompt)), default=None)


def _count_replies(prompt: Prompt) -> int:
    return sum(is_reply for is_reply, _ in groupby(block.kind in _REPLY_KINDS for block in prompt.blocks))


def _get_history_keys(prompt: Prompt) -> list[int]:
    return [block.key for block in prompt.blocks if block.kind in _HISTORY_KINDS]


def _score_similarity(old_keys: list[int], new_keys: list[int]) -> tuple[int, int]:
    """Return the common prefix length and the number of common blocks. The latter matches a truncated history."""
    return _count_common_prefix(old_keys, new_keys), len(set(old_keys) & set(new_keys))


def _count_common_prefix(old_keys: list[int], new_keys: list[int]) -> int:
    return sum(takewhile(bool, map(operator.eq, old_keys, new_keys)))


def _is_cache_miss(earlier: SimulatedExchange, later: SimulatedExchange) -> bool:
    """Return whether `later` read fewer cached tokens than expected. No read is expected after the shortest TTL."""
    model = models.get_model_rules(earlier.prompt.api, earlier.prompt.model)
    old_keys, new_keys = ([block.key for block in exchange.prompt.blocks] for exchange in (earlier, later))
    shared_tokens = [block.tokens for block in earlier.prompt.blocks[: _count_common_prefix(old_keys, new_keys)]]
    if (
        not model.is_known
        or sum(shared_tokens) < model.min_cacheable_tokens
        or later.time - earlier.time >= RequestCachePolicy.ttl
    ):
        return False
    if len(shared_tokens) < len(earlier.prompt.blocks):  # The vendor dropped or moved a block, such as reasoning.
        return model.cache_rule != "tail" and not later.usage.cache_read
    tolerance = (
        GEMINI_UNCACHED_TAIL_TOKENS
        if model.cache_rule == "tail"
        else max(model.min_cacheable_tokens, model.cache_step_tokens)
    )
    return not later.usage.cache_read or sum(shared_tokens) - later.usage.cache_read > tolerance


def find_body_difference(earlier: JSON, later: JSON) -> str | None:
    """Describe the first change between two JSON bodies, on any API, other than appending to the history list."""
    history_grew = False
    for path, change in _iter_changes(_strip_non_prompt_fields(earlier), _strip_non_prompt_fields(later), ()):
        if change == "grew" and _is_history_path(path) and not history_grew:
            history_grew = True
        else:
            return f"{'.'.join(path)}: {change}"
    return None


def _is_history_path(path: _JsonPath) -> bool:
    """Return whether the list at `path` can be the history: it is not a tool list, and is not nested in a list."""
    return not any("tool" in segment.lower() or segment.isdigit() for segment in path)


def _strip_non_prompt_fields(value: Any) -> Any:
    """Return `value` without per-request options and deferred tools, which are not part of the prompt."""
    if isinstance(value, dict):
        return {key: _strip_non_prompt_fields(item) for key, item in value.items() if key not in _REQUEST_OPTION_KEYS}
    if isinstance(value, list):
        items = [_strip_non_prompt_fields(item) for item in value if not is_deferred(item)]
        return [item for item in items if item != {}]  # An item that was only a cache breakpoint is now empty.
    return value


def is_deferred(item: object) -> bool:
    """Return whether `item` is a deferred tool, which the vendor omits from the prompt until it is loaded."""
    return isinstance(item, dict) and bool(item.get("defer_loading"))


def _iter_changes(old: Any, new: Any, path: _JsonPath) -> Iterator[tuple[_JsonPath, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _iter_changes(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=False)):
            yield from _iter_changes(old_item, new_item, (*path, str(index)))
        if len(new) > len(old):
            yield path, "grew"
        elif len(new) < len(old):
            yield path, "shrank"
    elif old != new:
        yield path, "changed"
