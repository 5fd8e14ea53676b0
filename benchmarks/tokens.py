"""Fits the weights in `harness/simulator/tokenizers.py`. It needs `pip install numpy tiktoken`.

The samples are the recorded replies and half of the long traces: every other Gemini run, and the first half of the one
Claude run. `tests/simulator/test_token_counts.py` measures the error on the other half. No long trace is from GPT, so
its samples are the same texts, counted with OpenAI's o200k_base encoding, which tiktoken downloads.
"""

import json
from statistics import median
from typing import NamedTuple

import numpy
import tiktoken
from common import DATA_DIRECTORY

from harness.simulator.models import get_tokenizer
from harness.simulator.tokenizers import CLAUDE_4, CLAUDE_5, GEMINI, GPT, extract_features

MIN_SAMPLE_LENGTH = 200


class Sample(NamedTuple):
    text: str
    token_count: int
    call_count: int = 0


def read_steps(path):
    """Yield the text that each step of a trace added to the prompt, and the tokens by which the prompt grew."""
    trace = json.loads(path.read_bytes())
    messages = trace["messages"]
    starts = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    sizes = [usage["prompt_tokens"] for usage in trace["usage"]]
    for start, end, size, next_size in zip(starts, starts[1:], sizes, sizes[1:], strict=False):
        calls = [call["function"]["arguments"] for call in messages[start].get("tool_calls") or ()]
        if trace["tool_calls"] == "converted":  # The model wrote its commands as text.
            calls = [json.loads(arguments)["command"] for arguments in calls]
        if next_size > size:
            texts = [message.get("content") or "" for message in messages[start:end]]
            yield Sample("".join(texts + calls), next_size - size, len(calls))


def parse_claude_reply(response):
    if any(block["type"] != "text" or block.get("citations") for block in response["content"]):
        return None
    return Sample("".join(block["text"] for block in response["content"]), response["usage"]["output_tokens"])


def parse_gemini_reply(response):
    parts = [part for part in response["candidates"][0]["content"]["parts"] if not part.get("thought")]
    return Sample("".join(part["text"] for part in parts), response["usageMetadata"]["candidatesTokenCount"])


def read_replies(directory_name, parse_reply, tokenizer):
    """Yield the recorded text-only replies of the models that use `tokenizer`."""
    for path in sorted((DATA_DIRECTORY / "recordings" / directory_name).glob("*.json")):
        for exchange in json.loads(path.read_bytes())["exchanges"]:
            try:
                response = exchange["response"]
                sample, model = parse_reply(response), response.get("model") or response["modelVersion"]
            except (KeyError, TypeError):
                continue
            if sample and len(sample.text) >= MIN_SAMPLE_LENGTH and get_tokenizer(model) is tokenizer:
                yield sample


def read_json_results():
    """Yield the JSON tool results of the tau-bench traces."""
    for path in sorted((DATA_DIRECTORY / "traces").glob("tau-*")):
        messages = json.loads(path.read_bytes())["messages"]
        yield from (message["content"] for message in messages if (message.get("content") or " ")[0] in "[{")


def fit_weights(tokenizer, samples):
    """Print the weighted least-squares fit. A sample's variance is taken to be proportional to its token count."""
    features = numpy.array([(*extract_features(sample.text), sample.call_count) for sample in samples], float)
    token_counts = numpy.array([sample.token_count for sample in samples], float)
    scale = token_counts**-0.5
    *weights, call_tokens = numpy.linalg.lstsq(features * scale[:, None], token_counts * scale)[0]
    print(f"{tokenizer.name}: {numpy.round(weights, 3)}, {call_tokens:.0f} tokens a call, from {len(samples)} samples")


def main():
    traces = DATA_DIRECTORY / "long-traces"
    claude_steps = list(read_steps(traces / "pi-sonnet-themes.json"))
    claude_steps = claude_steps[: len(claude_steps) // 2]
    gemini_steps = [step for path in sorted(traces.glob("mini-swe-*"))[::2] for step in read_steps(path)]
    fit_weights(CLAUDE_4, [*claude_steps, *read_replies("anthropic", parse_claude_reply, CLAUDE_4)])
    fit_weights(GEMINI, [*gemini_steps, *read_replies("gemini", parse_gemini_reply, GEMINI)])

    encoding = tiktoken.get_encoding("o200k_base")
    texts = [*(step.text for step in claude_steps + gemini_steps), *read_json_results()]
    fit_weights(GPT, [Sample(text, len(encoding.encode_ordinary(text))) for text in texts if text])

    replies = list(read_replies("anthropic", parse_claude_reply, CLAUDE_5))
    ratio = median(reply.token_count / CLAUDE_4.count_tokens(reply.text) for reply in replies)
    print(f"{CLAUDE_5.name}: {ratio:.2f} times the weights of {CLAUDE_4.name}, from {len(replies)} samples")


if __name__ == "__main__":
    main()
