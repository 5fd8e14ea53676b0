"""The generateContent API."""

import pytest
from google.genai import errors

from harness.simulator import Call, Reply


def test_a_streamed_call_must_be_replayed_with_its_signature(sim, gemini_client):
    sim.script(Reply("Looking it up.", [Call("a", {"x": 1})], thinking_tokens=900))
    request = {"model": "gemini-3.8-flash", "config": {"tools": [{"function_declarations": [{"name": "a"}]}]}}
    chunks = gemini_client.models.generate_content_stream(contents="hi", **request)
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    assert "".join(part.text or "" for part in parts) == "Looking it up."
    result_content = {"role": "user", "parts": [{"function_response": {"name": "a", "response": {"output": "ok"}}}]}
    contents = [{"role": "user", "parts": [{"text": "hi"}]}, {"role": "model", "parts": parts}, result_content]
    assert gemini_client.models.generate_content(contents=contents, **request).usage_metadata.prompt_token_count > 900
    parts[-1].thought_signature = None
    with pytest.raises(errors.ClientError, match="missing a thought_signature"):
        gemini_client.models.generate_content(contents=contents, **request)
