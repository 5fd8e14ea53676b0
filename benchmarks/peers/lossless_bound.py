"""The input cost of a run if each distinct block of its prompts were written once and read thereafter."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from harness.planning.pricing.prices import ModelPrices
from harness.simulator import Prompt


def compute_lossless_bound(prompts: list[Prompt], prices_by_model: dict[str, ModelPrices]) -> Decimal:
    cost, written = Decimal(0), set()
    for prompt in prompts:
        rates, occurrences = prices_by_model[prompt.model].get_rates(prompt.tokens), Counter()
        cost += prompt.overhead_tokens * rates.input
        for key, tokens in _iter_blocks(prompt):
            occurrences[key] += 1
            identity = (prompt.model, key, occurrences[key])  # A repetition within one prompt is a distinct block.
            cost += tokens * (rates.cache_read if identity in written else rates.cache_write)
            written.add(identity)
    return cost


def _iter_blocks(prompt: Prompt) -> Iterator[tuple[int | str, Decimal]]:
    """Yield each block's key and token count. Each paragraph of system text is a block, as the drop-in can move it."""
    for block in prompt.blocks:
        if block.kind == "system" and block.text.strip():
            paragraphs = block.text.split("\n\n")
            character_count = sum(map(len, paragraphs))
            for paragraph in paragraphs:
                yield paragraph, Decimal(block.tokens * len(paragraph)) / character_count
        else:
            yield block.key, Decimal(block.tokens)
