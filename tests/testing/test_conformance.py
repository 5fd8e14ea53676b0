"""`check_provider` fails a provider whose streaming, async sending or retraction is faulty."""

import asyncio
import json

import pytest
from converse_stub import ConverseStub
from harness_converse import Converse

from harness.plugin import Assembler, TextDelta, hookimpl
from harness.testing import check_provider


class SingleChunkAssembler(Assembler):
    def feed(self, chunk):
        self.body = chunk
        return TextDelta("".join(block.get("text", "") for block in chunk["output"]["message"]["content"]))

    def response(self):
        return self.body


class StreamingProvider(Converse):
    def assembler(self):
        return SingleChunkAssembler()

    def stream(self, body):
        yield self.send(body)

    async def astream(self, body):
        yield self.send(body)


class BrokenStream(StreamingProvider):
    def stream(self, body):
        raise RuntimeError("not implemented")


class BrokenAsyncSend(StreamingProvider):
    async def asend(self, body):
        raise RuntimeError("not implemented")


class BrokenAsyncStream(StreamingProvider):
    async def astream(self, body):
        raise RuntimeError("not implemented")
        yield


class DuplicatingStream(StreamingProvider):
    def stream(self, body):
        yield from [self.send(body)] * 2


def run_conformance_checks(provider, **capabilities):
    class Plugin:
        @hookimpl
        def harness_providers(self):
            return [provider]

    stub = ConverseStub()
    try:
        check_provider("converse:any", stub, plugins=[Plugin()], capabilities=capabilities)
    finally:
        stub.close()
    return stub.seen


def test_a_correct_provider_passes_inside_a_running_event_loop():
    async def run_in_event_loop():
        return run_conformance_checks(StreamingProvider)

    assert asyncio.run(run_in_event_loop())


@pytest.mark.parametrize(
    ("provider", "expected_error"),
    [
        (BrokenStream, r"through Session\.stream:\n5\. .*not implemented"),
        (BrokenAsyncSend, r"through AsyncSession\.run:\n5\. .*not implemented"),
        (BrokenAsyncStream, r"through AsyncSession\.stream:\n5\. .*not implemented"),
        (DuplicatingStream, "got 'the-whole-answerthe-whole-answer'"),
    ],
)
def test_a_provider_with_faulty_streaming_or_async_sending_fails(provider, expected_error):
    with pytest.raises(AssertionError, match=expected_error):
        run_conformance_checks(provider)


class GrowOnlyToolList(Converse):
    def render_tools(self, tools):
        listed = vars(self).setdefault("listed", {})
        listed.update({tool["toolSpec"]["name"]: tool for tool in super().render_tools(tools)})
        return list(listed.values())


def test_a_call_that_violates_a_notice_is_retried_without_the_tool():
    requests = [json.dumps(seen.body) for seen in run_conformance_checks(Converse, prefix_cache=True)]
    second_turns = [text for text in requests if "second-prompt" in text]
    original_request, retried_request = second_turns[-2:]
    assert "definition-of-early" in original_request
    assert "definition-of-early" not in retried_request


@pytest.mark.parametrize(
    ("provider", "capabilities", "expected_error"),
    [
        (GrowOnlyToolList, {"prefix_cache": True}, "7. .*only by a notice"),
        (Converse, {"prefix_cache": True, "mask": True, "mask_keeps_cache": True}, "7. .*contains neither"),
    ],
)
def test_a_provider_that_does_not_enforce_a_retraction_fails(provider, capabilities, expected_error):
    with pytest.raises(AssertionError, match=expected_error):
        run_conformance_checks(provider, **capabilities)
