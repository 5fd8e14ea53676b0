"""Token estimates, on the half of the long traces to which they were not fitted. Run with -s for the figures."""

import json
from statistics import median

import pytest
from support import DATA_DIRECTORY, needs_data

from harness.simulator import read_prompt
from harness.simulator.models import get_tokenizer
from harness.simulator.tokenizers import CLAUDE_4, CLAUDE_5, GEMINI, GPT, UNKNOWN, estimate_token_ratio

PROSE = "The service reads each order and sends a report to the account that asked for it. " * 10
CODE = "    if (rows[0].id == 4096) {\n        return {ok: true};\n    }\n" * 10


def to_claude_messages(message):
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return [{"role": "user", "content": [result]}]
    blocks = [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return [{"role": message["role"], "content": blocks}]


def to_gemini_steps(message):
    """In these runs, commands are assistant text, and their output is a user message."""
    commands = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    kind = "model_output" if message["role"] == "assistant" else "user_input"
    return [{"type": kind, "content": "\n".join([message.get("content") or "", *commands])}]


def measure_errors(path, api, field, convert, first_step):
    """Yield the relative error in the prompt's growth since `first_step`, as some runs lack their system prompt."""
    run = json.loads(path.read_bytes())
    messages = run["messages"]
    ends = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    counts = []
    for end, usage in list(zip(ends, run["usage"], strict=True))[first_step::20]:
        items = [item for message in messages[:end] for item in convert(message)]
        counts.append((read_prompt({"model": run["model"], field: items}, api).tokens, usage["prompt_tokens"]))
    (first_simulated, first_real), *later = counts
    for simulated, real in later:
        yield (simulated - first_simulated) / (real - first_real) - 1


@needs_data
@pytest.mark.parametrize(
    ("pattern", "held_out", "arguments", "tokenizer"),
    [
        ("pi-*", slice(None), ("anthropic", "messages", to_claude_messages, 216), CLAUDE_4),
        ("mini-swe-*", slice(1, None, 2), ("gemini", "input", to_gemini_steps, 0), GEMINI),
    ],
    ids=["claude", "gemini"],
)
def test_the_error_on_held_out_long_runs_is_bounded(pattern, held_out, arguments, tokenizer):
    paths = sorted((DATA_DIRECTORY / "long-traces").glob(pattern))[held_out]
    errors = [error for path in paths for error in measure_errors(path, *arguments)]
    median_error = median(map(abs, errors))
    print(f"\n{tokenizer.name}: median {median_error:.1%} of {len(errors)}, {min(errors):+.1%} to {max(errors):+.1%}")
    assert median_error < 0.1
    assert max(map(abs, errors)) <= tokenizer.relative_error


@pytest.mark.parametrize("tokenizer", [CLAUDE_4, CLAUDE_5, GPT, GEMINI], ids=lambda tokenizer: tokenizer.name)
def test_code_has_more_tokens_per_byte_than_prose(tokenizer):
    assert tokenizer.count_tokens(CODE) / len(CODE) > 1.2 * tokenizer.count_tokens(PROSE) / len(PROSE)


def test_a_multibyte_character_counts_by_its_bytes():
    assert GPT.count_tokens("語" * 140) == GPT.count_tokens("abc" * 140)


def test_an_unpaired_surrogate_is_counted():
    assert GPT.count_tokens("\ud800" * 42) > 0


def test_models_that_share_a_tokenizer_have_an_exact_ratio():
    assert estimate_token_ratio(get_tokenizer("claude-opus-5"), get_tokenizer("claude-sonnet-5")) == (1, 0)


def test_two_unknown_models_are_not_assumed_to_share_a_tokenizer():
    ratio = estimate_token_ratio(get_tokenizer("qwen3-8b"), get_tokenizer("deepseek-chat"))
    assert ratio.relative_error > UNKNOWN.relative_error


def test_the_newer_claude_tokenizer_counts_more_tokens():
    assert estimate_token_ratio(CLAUDE_4, CLAUDE_5).ratio == pytest.approx(1.2, abs=0.01)
