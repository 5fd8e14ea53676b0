"""The Chat Completions codec, tested against recorded responses from live servers."""

import functools
import json
from decimal import Decimal

import pytest
from support import DATA_DIRECTORY, needs_data

from harness import Conversation, HarnessError, RefusalError, Tool
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins
from harness.simulator import read_prompt
from harness.simulator.openai.chat_dialects import SERVER_HEADER

pytestmark = needs_data
RECORDING_FILES = [
    *DATA_DIRECTORY.glob("recordings/openai-chat/*.json"),
    *DATA_DIRECTORY.glob("recordings/compatible-chat/*.json"),
]
NON_COMPLETION_RECORDINGS = ("pai-invalid_response", "pai-text_response")
PLATFORM_BY_HOST = {
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.z.ai": "zai",
    "ollama.com": "ollama",
    "openrouter.ai": "openrouter",
}


def detect_platform(file, exchange):
    if file.parent.name == "openai-chat":
        return "direct"
    if host := exchange.get("host") or json.loads(file.read_text()).get("host"):
        return PLATFORM_BY_HOST.get(host, "gateway")
    # A recording without a host has the platform in its file name, except for one from Groq.
    return next((name for name in PLATFORM_BY_HOST.values() if name in file.name), "groq")


def parse_chunks(exchange):
    frames = [line.removeprefix("data:") for line in exchange["sse"].splitlines() if line.startswith("data:")]
    return [json.loads(frame) for frame in frames if frame.strip() != "[DONE]"]


class RecordedExchange:
    """A successful exchange, parsed by the codec and by a reference implementation in the `extract_*` methods."""

    def __init__(self, file, exchange):
        self.platform = detect_platform(file, exchange)
        self.model = f"openai-chat:{exchange['request']['model']}"
        endpoint = Endpoint(self.model, {"platform": self.platform}, load_installed_plugins())
        codec = endpoint.adapter.make_codec(endpoint.caps.quirks)
        self.deltas = None
        if "sse" in exchange:
            self.chunks = parse_chunks(exchange)
            assembler = codec.assembler()
            self.deltas = [assembler.feed(chunk) for chunk in self.chunks]
            self.response = assembler.response()
        else:
            self.response = exchange["response"]
            self.chunks = [self.response]
        self.reply, self.receipt = codec.parse(self.response)

    def extract_values(self, field):
        choices = [choice for chunk in self.chunks for choice in chunk["choices"]]
        messages = [choice.get("message") or choice.get("delta") or {} for choice in choices]
        return [message[field] for message in messages if message.get(field)]

    def extract_text(self):
        texts = []
        for content in self.extract_values("content") + self.extract_values("refusal"):
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        return "".join(texts)

    def extract_calls(self):
        calls = []
        for fragment in (fragment for fragments in self.extract_values("tool_calls") for fragment in fragments):
            if fragment["function"].get("name"):
                calls.append([fragment["id"], fragment["function"]["name"], ""])
            calls[-1][2] += fragment["function"].get("arguments") or ""
        return [(call_id, name, json.loads(text or "{}")) for call_id, name, text in calls]

    def extract_usage(self):
        return next((chunk["usage"] for chunk in reversed(self.chunks) if chunk.get("usage")), None)


@functools.cache
def load_exchanges(file):
    exchanges = json.loads(file.read_text())["exchanges"]
    return [
        RecordedExchange(file, exchange)
        for exchange in exchanges
        if exchange["status"] == 200 and "completions" in exchange["path"]
    ]


def load_named_exchanges(name):
    return load_exchanges(DATA_DIRECTORY / "recordings" / "compatible-chat" / f"{name}.json")


every_recording = pytest.mark.parametrize(
    "file",
    sorted(file for file in RECORDING_FILES if file.stem not in NON_COMPLETION_RECORDINGS),
    ids=lambda file: file.stem,
)


def test_all_recordings_are_present():
    assert len(RECORDING_FILES) == 136


@every_recording
def test_text_calls_and_usage_are_parsed(file):
    for recorded in load_exchanges(file):
        reply, usage, reported_usage = recorded.reply, recorded.receipt.usage, recorded.extract_usage()
        assert reply.text == recorded.extract_text()
        assert [(call.id, call.name, call.arguments) for call in reply.calls] == recorded.extract_calls()
        if recorded.deltas is not None:
            text_deltas = [delta.text for delta in recorded.deltas if type(delta).__name__ == "TextDelta"]
            assert "".join(text_deltas) == reply.text
        if reported_usage is None:
            assert usage.prompt is None
            continue
        assert usage.prompt == reported_usage["prompt_tokens"]
        assert usage.prompt + usage.output == reported_usage["total_tokens"]
        cached_tokens = (reported_usage.get("prompt_tokens_details") or reported_usage).get(
            "cached_tokens", reported_usage.get("num_cached_tokens")
        )
        assert usage.cache_read == cached_tokens
        assert (recorded.receipt.cost is not None) == ("cost" in reported_usage)


@every_recording
def test_replayed_reply_is_valid_for_its_server(file):
    for recorded in load_exchanges(file):
        names = {call.name for call in recorded.reply.calls}
        tools = [Tool(name, handler=lambda **_: "ok") for name in sorted(names)]
        effort = "none" if "gpt-5.6" in recorded.model else None
        conversation = Conversation(recorded.model, tools=tools, platform=recorded.platform, effort=effort)
        conversation.user("Go.")
        conversation.request()
        try:
            for call in conversation.receive(recorded.response):
                conversation.result(call, "ok")
        except RefusalError:
            assert recorded.reply.stop == "refusal"
        conversation.user("More.")
        body = conversation.request()

        read_prompt(body, "openai-chat", headers={SERVER_HEADER: recorded.platform}, check=True)
        messages_json = json.dumps(body["messages"])
        assert all(call.id in messages_json for call in recorded.reply.calls)
        assert not any(f'"{field}":' in messages_json for field in ("channel", "annotations", "executed_tools"))
        if recorded.reply.text or recorded.reply.calls:
            for detail in (detail for details in recorded.extract_values("reasoning_details") for detail in details):
                assert (detail.get("signature") or detail.get("data") or "") in messages_json
            assert all(signature in messages_json for signature in recorded.extract_values("thought_signature"))


def test_replayed_signed_block_matches_the_recorded_request():
    name = "rig-openrouter-reasoning_tool_order_matrix-streaming_signed_agent_roundtrip"
    recorded_request = json.loads((DATA_DIRECTORY / f"recordings/compatible-chat/{name}.json").read_text())[
        "exchanges"
    ][1]["request"]
    (recorded_detail,) = next(
        message["reasoning_details"] for message in recorded_request["messages"] if "tool_calls" in message
    )
    (replayed_detail,) = load_named_exchanges(name)[0].reply.items[0]["reasoning_details"]
    assert replayed_detail["text"] == recorded_detail["text"]
    assert replayed_detail["signature"] == recorded_detail["signature"]


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("pai-openrouter_web_search_tool_usage_stream", "0.0133176"),
        ("pai-openrouter_google_nested_schema", "0.0003253"),  # BYOK, with no OpenRouter fee.
    ],
)
def test_reported_cost_is_parsed(name, cost):
    assert load_named_exchanges(name)[0].receipt.cost == Decimal(cost)


def test_reply_from_several_models_is_unpriced():
    assert load_named_exchanges("pai-groq_model_web_search_tool")[0].receipt.unpriced
    assert not load_named_exchanges("pai-groq_model_instructions")[0].receipt.unpriced
    assert load_named_exchanges("pai-groq_model_instructions")[0].receipt.tier == ()


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("pai-openrouter_web_search_annotations_stream", "https://github.com/pydantic/pydantic-ai"),
        ("pai-groq_model_web_search_tool", "https://www.weatherapi.com/"),
    ],
)
def test_citations_are_parsed(name, url):
    assert load_named_exchanges(name)[0].reply.citations[0].url == url


def test_response_that_is_not_a_completion_raises():
    (exchange, *_) = json.loads((DATA_DIRECTORY / "recordings/compatible-chat/pai-invalid_response.json").read_text())[
        "exchanges"
    ]
    conversation = Conversation("openai-chat:gpt-4o")
    conversation.user("Go.")
    conversation.request()
    with pytest.raises(HarnessError):
        conversation.receive(exchange["response"])
