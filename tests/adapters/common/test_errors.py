"""Each server's error format maps to the correct exception type."""

import json
from collections import Counter

import pytest
from raw_server import RawResponse, RawServer
from support import CHAT, DATA_DIRECTORY, GEMINI, GPT, OPUS, collect_events, needs_data

from harness import (
    AuthenticationError,
    ContextWindowError,
    MediaError,
    RateLimitError,
    RefusalError,
    ReplyError,
    RequestError,
    Session,
    UnavailableError,
)
from harness.adapters.common.errors import map_error_body, map_http_error


def map_response(status, body, headers=None):
    return map_http_error(status, headers or {}, body if isinstance(body, str) else json.dumps(body))


def build_error_body(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, build_error_body("prompt is too long: 213462 tokens > 200000 maximum")),
        (400, build_error_body("input length and `max_tokens` exceed context limit: 198000 + 16000 > 200000")),
        (413, build_error_body("Request exceeds the maximum size", type="request_too_large")),
        (400, build_error_body("Too much.", code="context_length_exceeded", type="invalid_request_error")),
        (
            400,
            [
                build_error_body(
                    "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."
                )
            ],
        ),
        (400, {"code": "Client specified an invalid argument", "error": "This model's maximum prompt length is 9."}),
        (400, {"object": "error", "message": "Prompt is too large for model with 32768 maximum context length"}),
        (400, {"message": "Please reduce the length of the messages or completion."}),
        (400, build_error_body("Invalid request: Your request exceeded model token limit: 262144")),
        (500, build_error_body("Too much.", code=500, type="exceed_context_size_error")),
        (
            400,
            build_error_body(
                "Provider returned error",
                metadata={"raw": json.dumps(build_error_body("", code="context_length_exceeded"))},
            ),
        ),
    ],
)
def test_overflow_maps_to_context_window_error(status, body):
    assert type(map_response(status, body)) is ContextWindowError


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, build_error_body("Could not process image")),
        (
            400,
            build_error_body(
                "messages.2.content.0.tool_result.content.1.image.source.base64.data: Image does not match"
            ),
        ),
        (400, build_error_body("messages.0.content.0.pdf.source.base64.data: The PDF specified was not valid.")),
        (400, build_error_body("Invalid.", code="image_parse_error")),
        (400, build_error_body("Unable to process input image. Please retry.", code=400, status="INVALID_ARGUMENT")),
        (404, build_error_body("No endpoints found that support image input", code=404)),
        (500, build_error_body("image input is not supported - hint: you may need to provide the mmproj")),
    ],
)
def test_rejected_media_maps_to_media_error(status, body):
    assert type(map_response(status, body)) is MediaError


@pytest.mark.parametrize(
    "message",
    [
        "`tool_use` ids were found without `tool_result` blocks immediately after.",
        "Unknown parameter: 'search_context_size'.",
        "Invalid schema for function 'resize_image': 'context_window' is not of type 'object'.",
        "tools.0.custom.input_schema.properties.image.source: Input should be an object",
        "max_tokens: 200000 > 128000, which is the maximum number of tokens for this model's output",
        "[{'msg': 'Field required', 'input': {'content': 'Why is my prompt is too long? Could not process image'}}]",
        "Your credit balance is too low.",
    ],
)
def test_message_resembling_an_overflow_or_media_error_maps_to_request_error(message):
    assert type(map_response(400, build_error_body(message))) is RequestError


@pytest.mark.parametrize(
    ("status", "body", "error_type", "expected_message"),
    [
        (429, build_error_body("Please reduce the length of the messages."), RateLimitError, "HTTP 429: Please"),
        (400, [build_error_body("API key not valid. Please pass a valid API key.")], AuthenticationError, "not valid"),
        (400, build_error_body("Did not match.", code="tool_use_failed"), ReplyError, "Did not match"),
        (500, {"error": "error parsing tool call: raw='{'"}, ReplyError, "parsing tool call"),
        (400, build_error_body("Blocked.", code="safety"), RefusalError, "(safety)"),
        (
            400,
            build_error_body("Provider returned error", metadata={"raw": json.dumps(build_error_body("One image."))}),
            RequestError,
            ": One",
        ),
        (422, {"detail": [{"msg": "Extra inputs"}]}, RequestError, "Extra inputs"),
        (502, "<html>Bad Gateway</html>", UnavailableError, "Bad Gateway"),
        (408, "", UnavailableError, "has no message"),
        (400, "[" * 100_000, RequestError, "[truncated]"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_has_the_expected_type_and_message(status, body, error_type, expected_message):
    error = map_response(status, body)
    assert type(error) is error_type
    assert expected_message in str(error)


def test_long_message_is_not_truncated_inside_an_api_key():
    assert "sk-" not in str(map_response(400, "word " * 398 + "sk-0123456789abcdef"))


@pytest.mark.parametrize(
    ("code", "error_type"),
    [
        ("api_error", ReplyError),
        ("invalid_upstream_response", ReplyError),
        (502, ReplyError),
        (None, ReplyError),
        ("overloaded_error", UnavailableError),
        ("rate_limit_exceeded", RateLimitError),
        (429, RateLimitError),
        ("invalid_prompt", RequestError),
        ("context_length_exceeded", ContextWindowError),
        ("invalid_image", MediaError),
    ],
)
def test_error_after_status_200_is_mapped_by_its_code(code, error_type):
    assert type(map_error_body(build_error_body("It failed.", code=code))) is error_type


@pytest.mark.parametrize("model", [OPUS, GPT, CHAT, GEMINI])
def test_error_event_in_a_stream_raises(model):
    event = {"type": "error", "event_type": "error", **build_error_body("Slow down.", type="rate_limit_error")}
    with RawServer() as server:
        server.response = RawResponse(200, f"event: error\ndata: {json.dumps(event)}\n\n")
        with pytest.raises(RateLimitError, match="Slow down"):
            collect_events(Session(model, base_url=server.url, api_key="dummy", max_retries=0), "Go.")


@pytest.mark.parametrize(
    ("headers", "details", "expected_seconds"),
    [
        ({"retry-after": "7"}, None, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, None, 0.25),
        ({"retry-after": "Sat, 02 Jan 2027 12:01:30 GMT", "date": "Sat, 02 Jan 2027 12:00:00 GMT"}, None, 90),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, None, 0),
        ({}, [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}], 34.5),
        *(({"retry-after": value}, None, None) for value in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after_is_parsed_from_headers_and_details(headers, details, expected_seconds):
    assert map_response(429, build_error_body("Slow down.", details=details), headers).retry_after == expected_seconds


@needs_data
def test_recorded_live_errors_map_to_the_expected_types():
    messages = {}
    for path in (DATA_DIRECTORY / "recordings").glob("*/*.json"):
        for exchange in json.loads(path.read_text())["exchanges"]:
            if exchange.get("status", 200) >= 400:
                error = map_response(exchange["status"], exchange["response"])
                messages[str(error)] = type(error)
    type_counts = Counter(messages.values())
    overflows = sorted(message[:30] for message, error_type in messages.items() if error_type is ContextWindowError)
    assert overflows == ["HTTP 400: Your input exceeds t", "HTTP 400: prompt is too long: "]
    assert type_counts[MediaError] == 0
    assert type_counts[RateLimitError] == 3
    assert type_counts[UnavailableError] == 0
    assert any("rate-limited upstream" in message for message in messages)
