"""The drop-in reads the usage of a reply that a content filter stopped."""

import json

import pytest

from harness.adapters.openai.codec import OpenAICodec
from harness.dropin.response_parser import parse_upstream_response

RESPONSE = {"status": "failed", "error": {"code": "content_filter"}, "usage": {"input_tokens": 70, "output_tokens": 5}}
EVENT = {"type": "response.failed", "response": RESPONSE}


@pytest.mark.parametrize("body", [json.dumps(RESPONSE), f"data: {json.dumps(EVENT)}\n\n"])
def test_a_filtered_reply_has_its_usage(body):
    assert parse_upstream_response(OpenAICodec("gpt-6.2-sol", {}), body.encode()).receipt.usage.prompt == 70
