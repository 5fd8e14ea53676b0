"""A streamed removal costs what an unstreamed one does, and the client receives no call to an unlisted tool."""

import asyncio
import gzip
import json

import anthropic
import httpx2
import openai
import pytest
from agents import SYSTEM, Chat
from dropin.helpers import compute_prompt_cost, for_each_api, read_records, run_tool_loop

from harness.dropin import RequestOptimizer
from harness.dropin.clients import create_async_client, create_client
from harness.simulator import Call, Fault, Reply

BOTH_TOOLS = ["read", "edit"]


@pytest.fixture
def start_agent(sim, create_agent):
    """A factory of agents whose cached prompt has the tools `read` and `edit`."""

    def start_agent(kind, **options):
        agent = create_agent(kind, **({"store": False} if "gpt" in kind else {}), **options)
        run_tool_loop(sim, agent, BOTH_TOOLS, BOTH_TOOLS, stream=True)
        return agent

    return start_agent


def call_edit_if_visible(prompt):
    name = "edit" if "edit" in prompt.visible else "read"
    return Reply(f"Calling {name}.", [Call(name)], thinking=f"Use {name}.")


class RechunkingTransport(httpx2.HTTPTransport):
    """Delivers `transform(body)` one byte at a time, and counts the bytes of the latest response that were read."""

    def __init__(self, transform=lambda body: body, headers=()):
        super().__init__(verify=False)
        self.transform, self.headers, self.is_enabled = transform, dict(headers), False

    def handle_request(self, request):
        response = super().handle_request(request)
        if not self.is_enabled:
            return response
        self.body, self.read_count = self.transform(response.read()), 0
        headers = {"content-type": response.headers["content-type"], **self.headers}
        return httpx2.Response(response.status_code, headers=headers, content=self.iter_body())

    def iter_body(self):
        for index in range(len(self.body)):
            self.read_count = index + 1
            yield self.body[index : index + 1]


def create_rechunking_client(sim, transport):
    return create_client(RequestOptimizer(platform="direct", clock=sim.clock), transport=transport)


@pytest.mark.parametrize("kind", ["sonnet", "gpt", "gemini", "generate"])
def test_a_streamed_removal_costs_the_same_as_an_unstreamed_one(sim, create_agent, create_dropin_client, kind):
    costs = []
    for stream in (False, True):
        sim.reset()
        agent = create_agent(kind, create_dropin_client(), **({"store": False} if "gpt" in kind else {}))
        run_tool_loop(sim, agent, *[BOTH_TOOLS] * 3, *[["read"]] * 3, BOTH_TOOLS, stream=stream)
        costs.append(compute_prompt_cost(sim.exchanges))
    assert costs[1] == pytest.approx(costs[0], rel=0.002)


@for_each_api
def test_a_blocked_call_is_replaced_by_the_retry_and_the_history_is_replayable(sim, create_agent, start_agent, kind):
    create_agent.expects_rejections = kind == "fable"  # The relayed thinking is bound to the discarded prompt.
    agent = start_agent(kind)
    sim.respond = call_edit_if_visible
    assert agent.run_step(["read"], stream=True) == ["read"]
    assert len(sim.exchanges) == 4
    assert agent.run_step(["read"], stream=True) == ["read"]
    assert "Calling edit." in sim.exchanges[-1].prompt.text.replace("\n", "")
    assert "edit" not in sim.exchanges[-1].prompt.visible


@for_each_api
def test_a_blocked_call_after_a_listed_call_needs_no_retry(sim, start_agent, kind):
    agent = start_agent(kind)
    sim.script(Reply(calls=[Call("read"), Call("edit"), Call("read")], thinking_tokens=20), "Fine.")
    assert agent.run_step(["read"], stream=True) == ["read"]
    assert len(sim.exchanges) == 3
    assert agent.run_step(["read"], stream=True) == []


def test_a_message_has_the_thinking_of_only_one_response(sim, start_agent):
    agent = start_agent("sonnet")
    sim.respond = call_edit_if_visible
    agent.run_step(["read"], stream=True)
    assert [block["type"] for block in agent.history[-2]["content"]] == ["thinking", "text", "text", "tool_use"]


def test_the_request_after_a_retry_reads_the_cache(sim, start_agent):
    agent = start_agent("sonnet")
    sim.respond = call_edit_if_visible
    agent.run_step(["read"], stream=True)
    agent.run_step(["read"], stream=True)
    assert sim.exchanges[-1].usage.cache_read > 0.9 * sim.exchanges[-1].prompt.tokens


@pytest.mark.parametrize(("summary", "reasoning_count"), [("", 1), ("First.", 2)])
def test_reasoning_before_a_blocked_call_is_kept_only_if_it_has_text(sim, start_agent, summary, reasoning_count):
    agent = start_agent("gpt")
    sim.script(Reply(calls=[Call("edit")], thinking=summary), Reply(calls=[Call("read")], thinking="Second."))
    tools = [tool for tool in sim.exchanges[-1].prompt.body["tools"] if tool["name"] == "read"]
    request = {"model": agent.model, "instructions": SYSTEM, "input": agent.history, "store": False}
    with agent.sdk.responses.stream(**request, tools=tools) as stream:
        sequence_numbers = [event.sequence_number for event in stream]
        output = stream.get_final_response().output
    assert [item.type for item in output] == ["reasoning"] * reasoning_count + ["function_call"]
    assert sequence_numbers == list(range(len(sequence_numbers)))


def test_the_record_has_the_cost_of_both_attempts_and_the_last_usage(sim, start_agent, create_dropin_client, tmp_path):
    records = []
    for stream in (False, True):
        sim.reset()
        path = tmp_path / f"{stream}.jsonl"
        agent = start_agent("sonnet", http_client=create_dropin_client(record=path))
        sim.script(Call("edit"), Call("read"))
        agent.run_step(["read"], stream=stream)
        records.append(read_records(path)[-1])
    assert records[1]["cost"] == records[0]["cost"]
    assert records[1]["usage"] == records[0]["usage"]


def test_text_is_relayed_before_the_next_event_is_read(sim, start_agent):
    transport = RechunkingTransport()
    with create_rechunking_client(sim, transport) as client:
        agent = start_agent("sonnet", http_client=client)
        transport.is_enabled, sim.respond = True, call_edit_if_visible
        tools = sim.exchanges[-1].prompt.body["tools"][:1]
        request = {"model": agent.model, "max_tokens": 1000, "system": SYSTEM, "messages": agent.history}
        last_frames = [
            transport.body[: transport.read_count].split(b"\n\n")[-2].decode()
            for event in agent.sdk.messages.create(**request, tools=tools, stream=True)
            if event.type == "content_block_delta" and event.delta.type == "text_delta"
        ]
    texts = [json.loads(frame.partition("data: ")[2])["delta"]["text"] for frame in last_frames]
    assert "".join(texts) == "Calling edit.Calling read."


@pytest.mark.parametrize(
    ("transform", "headers"),
    [
        (gzip.compress, {"content-encoding": "gzip"}),
        (lambda body: body.replace(b"\n", b"\r\n"), {}),
        (lambda body: b": comment\n\n" + body, {"content-type": ""}),
    ],
    ids=["gzip", "crlf", "undeclared"],
)
def test_every_encoding_of_a_stream_is_filtered(sim, start_agent, transform, headers):
    transport = RechunkingTransport(transform, headers)
    with create_rechunking_client(sim, transport) as client:
        agent = start_agent("sonnet", http_client=client)
        transport.is_enabled, sim.respond = True, call_edit_if_visible
        assert agent.run_step(["read"], stream=True) == ["read"]


def test_a_name_that_arrives_in_fragments_is_blocked(sim):
    def split_name(body):
        for frame in body.split(b"\n\n"):
            if b'"name":"edit"' in frame:
                second = frame.replace(b'"edit"', b'"it"').replace(b'"type":"function",', b"")
                return body.replace(frame, frame.replace(b'"edit"', b'"ed"') + b"\n\n" + second)
        return body

    transport = RechunkingTransport(split_name)
    with create_rechunking_client(sim, transport) as client:
        agent = Chat("gpt-4.1", sim.url, client)
        run_tool_loop(sim, agent, BOTH_TOOLS, BOTH_TOOLS)
        transport.is_enabled, sim.respond = True, call_edit_if_visible
        assert agent.run_step(["read"], stream=True) == ["read"]
    assert agent.history[-2]["content"] == "Calling edit.\n\nCalling read."


def test_a_stream_that_an_event_hook_has_read_is_retried(sim, start_agent):
    hooks = {"response": [httpx2.Response.read]}
    with create_client(RequestOptimizer(platform="direct"), event_hooks=hooks, verify=False) as client:
        agent = start_agent("sonnet", http_client=client)
        sim.respond = call_edit_if_visible
        assert agent.run_step(["read"], stream=True) == ["read"]


@pytest.mark.parametrize("kind", ["sonnet", "gpt", "chat"])
def test_a_failed_retry_ends_the_stream_with_the_vendor_error(sim, start_agent, client, kind):
    agent = start_agent(kind)
    sim.script(Call("edit"), Fault(429, "Rate limit reached."))
    with pytest.raises((anthropic.APIError, openai.APIError), match="Rate limit reached"):
        agent.run_step(["read"], stream=True)
    assert client.mender.tally.internal_errors == {}


def test_a_rejected_retry_falls_back_to_the_unmodified_request(sim, create_agent, start_agent):
    create_agent.expects_rejections = True
    agent = start_agent("sonnet")
    sim.script(Call("edit"), Fault(400), Call("read"))
    assert agent.run_step(["read"], stream=True) == ["read"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sonnet", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("old-gpt", {"store": True}),
    ],
)
def test_a_stream_that_cannot_be_truncated_gets_no_notice(sim, create_agent, kind, options):
    prompts = run_tool_loop(sim, create_agent(kind, **options), BOTH_TOOLS, BOTH_TOOLS, ["read"], stream=True)
    assert "edit" not in prompts[-1].callable


def test_the_async_client_filters_a_stream(sim, tmp_path):
    async def run_steps():
        optimizer = RequestOptimizer(platform="direct", record=tmp_path / "log.jsonl")
        http_client = create_async_client(optimizer, verify=False)
        messages = [{"role": "user", "content": "Begin."}]
        async with anthropic.AsyncAnthropic(base_url=sim.url, api_key="dummy", http_client=http_client) as sdk:
            for names in (BOTH_TOOLS, BOTH_TOOLS, ["read"]):
                tools = [{"name": name, "input_schema": {"type": "object"}} for name in names]
                request = {"model": "claude-sonnet-5", "max_tokens": 100, "system": SYSTEM, "tools": tools}
                async with sdk.messages.stream(**request, messages=messages) as stream:
                    (call,) = (await stream.get_final_message()).content
                result = {"type": "tool_result", "tool_use_id": call.id, "content": "Done."}
                messages += [{"role": "assistant", "content": [call.to_dict()]}, {"role": "user", "content": [result]}]
        return call.name

    sim.script(Call("read"), Call("read"), Call("edit"), Call("read"))
    assert asyncio.run(run_steps()) == "read"
    assert len(sim.exchanges) == 4
