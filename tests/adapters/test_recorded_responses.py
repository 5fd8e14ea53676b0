"""The Anthropic, OpenAI and Gemini codecs, tested against third-party recordings of the live APIs."""

import copy
import json

from google.genai import interactions
from support import DATA_DIRECTORY, needs_data

from harness.adapters.anthropic.codec import AnthropicCodec
from harness.adapters.gemini.codec import GeminiCodec
from harness.adapters.openai.codec import OpenAICodec
from harness.plugin import Input, ToolResult
from harness.simulator import read_prompt

pytestmark = needs_data
# The recorders stripped most beta headers.
BETAS = {"anthropic-beta": "mid-conversation-tool-changes-2026-07-01,mcp-client-2025-04-04"}
GEMINI_FIELDS = {
    model.model_fields["type"].default: set(model.model_fields)
    for model in (
        interactions.ThoughtStep,
        interactions.ModelOutputStep,
        interactions.FunctionCallStep,
        interactions.GoogleSearchCallStep,
        interactions.GoogleSearchResultStep,
    )
}


def iter_exchanges(directory, path, codec):
    """Yield the name, request, response and stream chunks of each successful exchange in `directory`."""
    for file in sorted((DATA_DIRECTORY / "recordings" / directory).glob("*.json")):
        for index, exchange in enumerate(json.loads(file.read_text())["exchanges"]):
            if exchange["status"] != 200 or exchange["path"].split("?")[0] != path:
                continue
            lines = exchange.get("sse", "").splitlines()
            chunks = [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line[:13]]
            response = exchange.get("response")
            if chunks:
                assembler = codec.assembler()
                for chunk in copy.deepcopy(chunks):
                    assembler.feed(chunk)
                response = assembler.response()
            yield f"{file.stem}#{index}", exchange.get("request") or {}, response, chunks


def render_next_items(codec, reply):
    """Return the replayed `reply`, followed by the input that a session would send next."""
    results = tuple(ToolResult(call, ("Done.",)) for call in reply.calls)
    next_input = Input(results, content=() if results else ("More.",))
    replayed_items = codec.render_reply(reply) if reply.items else []
    return replayed_items if reply.stop == "pause" else replayed_items + codec.render_input(next_input)


def test_anthropic_responses_are_parsed_and_valid_as_input():
    codec, replies = AnthropicCodec("m", {}), []
    for name, request, response, chunks in iter_exchanges("anthropic", "/v1/messages", codec):
        reply, receipt = codec.parse(response)
        blocks = [chunk["content_block"] for chunk in chunks if "content_block" in chunk] or response["content"]
        fragments = [*blocks, *(chunk.get("delta", {}) for chunk in chunks)]
        assert reply.text == "".join(fragment.get("text", "") for fragment in fragments), name
        expected_calls = [(block["id"], block["name"]) for block in blocks if block["type"] == "tool_use"]
        assert [(call.id, call.name) for call in reply.calls] == expected_calls, name
        assert not any(call.problem for call in reply.calls) or reply.stop == "length", name

        usage = response["usage"]
        billed_usages = [usage, *(entry for entry in usage.get("iterations") or () if entry["type"] == "compaction")]
        assert receipt.usage.prompt == sum(
            count or 0 for entry in billed_usages for key, count in entry.items() if "input_tokens" in key
        )
        assert receipt.usage.output == sum(entry["output_tokens"] for entry in billed_usages), name

        read_prompt(
            {**request, "messages": request["messages"] + render_next_items(codec, reply)},
            "anthropic",
            headers=BETAS,
            check=True,
        )
        replies.append(reply)
    assert len(replies) > 220
    assert sum(len(reply.calls) for reply in replies) > 50
    assert any(reply.citations for reply in replies)


def test_openai_responses_are_parsed_and_valid_as_input():
    codec, replies = OpenAICodec("m", {"retell_mcp_results": True}), []
    for name, request, response, chunks in iter_exchanges("openai-responses", "/v1/responses", codec):
        reply, receipt = codec.parse(response)
        output = [chunk["item"] for chunk in chunks if chunk["type"].endswith("output_item.done")] or response["output"]
        messages = [item for item in output if item["type"] == "message"]
        if any(message.get("phase") == "final_answer" for message in messages):
            messages = [message for message in messages if message["phase"] == "final_answer"]
        parts = [part for message in messages for part in message["content"]]
        assert reply.text == "".join(part.get("text") or part.get("refusal", "") for part in parts), name
        calls = [item for item in output if item["type"] == "function_call"]
        assert [(call.id, call.name) for call in reply.calls] == [(call["call_id"], call["name"]) for call in calls], (
            name
        )
        if reply.stop == "end":
            assert [call.arguments for call in reply.calls] == [json.loads(call["arguments"]) for call in calls], name
        if response.get("usage"):
            assert receipt.usage.prompt + receipt.usage.output == response["usage"]["total_tokens"], name

        # The recorded input is replaced if it depends on a history that the vendor stores.
        stored_history_id = request.pop("previous_response_id", None) or request.pop("conversation", None)
        initial_items = (
            request["input"]
            if isinstance(request["input"], list) and not stored_history_id
            else [{"role": "user", "content": "Go."}]
        )
        read_prompt({**request, "input": initial_items + render_next_items(codec, reply)}, "openai", check=True)
        replies.append(reply)
    assert len(replies) > 190
    assert sum(len(reply.calls) for reply in replies) > 50


def test_gemini_responses_are_parsed_and_valid_as_input():
    codec, replies = GeminiCodec("m", {}), []
    for name, _, response, chunks in iter_exchanges("gemini-interactions", "/v1beta/interactions", codec):
        reply, receipt = codec.parse(response)
        steps = [chunk["step"] for chunk in chunks if "step" in chunk] or response["steps"]
        fragments = [block for step in steps for block in step.get("content", ())]
        fragments += [chunk["delta"] for chunk in chunks if "delta" in chunk]
        assert reply.text == "".join(fragment["text"] for fragment in fragments if fragment["type"] == "text"), name
        expected_calls = [(step["id"], step["name"]) for step in steps if step["type"] == "function_call"]
        assert [(call.id, call.name) for call in reply.calls] == expected_calls, name
        streamed_arguments = [fragment["arguments"] for fragment in fragments if fragment["type"] == "arguments_delta"]
        step_arguments = [step["arguments"] for step in steps if step["type"] == "function_call"]
        assert [call.arguments for call in reply.calls] == ([*map(json.loads, streamed_arguments)] or step_arguments), (
            name
        )
        assert receipt.usage.prompt + receipt.usage.output == response["usage"]["total_tokens"], name
        assert bool(reply.citations) == any(fragment.get("annotations") for fragment in fragments), name

        for step in reply.items:
            assert step.keys() <= GEMINI_FIELDS[step["type"]] | {"signature"}, name
        initial_items = codec.render_input(Input(content=("Go.",)))
        read_prompt(
            {"model": response["model"], "input": initial_items + render_next_items(codec, reply)}, "gemini", check=True
        )
        replies.append(reply)
    assert len(replies) == 33
    assert sum(len(reply.calls) for reply in replies) > 4
