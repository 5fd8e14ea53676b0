"""Conversion of MCP tool results to content parts."""

import base64
import importlib

import pytest
from mcp_support import build_tool_entry, call_tool, create_plain_server
from support import PNG, every_adapter, every_session_class, get_last_body_text, get_result_texts, resolve_result

from harness import Document, ToolError
from harness.model.errors import UnknownEffect
from harness.testing import Call as ScriptedCall


def build_text_block(content):
    return {"type": "text", "text": content}


def build_blob_block(data, **fields):
    return {"type": "resource", "resource": {"uri": "file:///a", "blob": base64.b64encode(data).decode(), **fields}}


@pytest.fixture(scope="module")
def echo_server():
    with create_plain_server(build_tool_entry("echo", outputSchema={"type": "object", "required": ["id"]})) as server:
        yield server


@pytest.fixture
def echo_tool(echo_server):
    return echo_server.tools[0]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [build_text_block("Made order 7.")]}, "Made order 7."),
        ({"content": [build_text_block("")], "structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": [build_text_block("1 item.")], "structuredContent": {"a": "b"}}, '1 item.\n{"a":"b"}'),
        ({"content": [build_text_block('{"a": 1}')], "structuredContent": {"a": 1}}, '{"a": 1}'),
        ({"content": [build_text_block("5")], "structuredContent": {"result": 5}}, "5"),
        (
            {"content": [build_text_block("a"), build_text_block("b")], "structuredContent": {"result": ["a", "b"]}},
            "a\nb",
        ),
        ({"structuredContent": {"result": []}}, '{"result":[]}'),
        ({"toolResult": 5}, "5"),
        ({"content": "bare"}, "bare"),
        ({"content": [{"type": "json", "json": 5}]}, '{"type":"json","json":5}'),
        ({"content": [build_text_block("See."), {"type": "image", "data": PNG.url}]}, ["See.", PNG]),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "Hi."}}]}, "[Resource a:b]\nHi."),
        ({"content": [build_blob_block(b"%PDF-1.7")]}, [Document.from_bytes(b"%PDF-1.7", "a")]),
        ({"content": [build_blob_block(base64.b64decode(PNG.data))]}, [PNG]),
        ({"content": [build_blob_block(b"a,b")]}, "a,b"),
    ],
)
def test_every_result_reaches_the_model(echo_tool, result, expected):
    assert call_tool(echo_tool, result=result) == expected


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}, "audio (audio/wav) was left out"),
        ({"type": "image", "data": "A", "mimeType": "image/png"}, "An image was left out"),
        (build_blob_block(b"\0", mimeType="application/zip"), "file:///a (application/zip) was left out"),
        ({"type": "resource_link", "uri": "a:b", "name": "Report"}, '"uri":"a:b","name":"Report"'),
    ],
)
def test_an_unsupported_block_becomes_a_placeholder(echo_tool, block, message):
    assert message in call_tool(echo_tool, result={"content": [block]})


def test_a_split_surrogate_pair_on_stdio_is_never_reported_as_a_failed_call(echo_tool):
    if hasattr(importlib.import_module("mcp"), "Client"):  # Version 2 of the SDK discards the line.
        with pytest.raises(UnknownEffect):
            call_tool(echo_tool, code_point=0xD83D)
    else:
        assert call_tool(echo_tool, code_point=0xD83D) == "\N{REPLACEMENT CHARACTER}"


def test_an_error_keeps_its_structured_content(echo_tool):
    with pytest.raises(ToolError, match=r'Failed.\s+{"why":"locked"}'):
        call_tool(
            echo_tool,
            result={"content": [build_text_block("Failed.")], "structuredContent": {"why": "locked"}, "isError": True},
        )


@every_adapter
@every_session_class
def test_a_session_sends_a_servers_mixed_result_to_every_vendor(create_session, sim, echo_server, model, kind):
    result = {
        "content": [
            build_text_block("See."),
            build_blob_block(base64.b64decode(PNG.data)),
            build_blob_block(b"%PDF-1.7"),
        ]
    }
    sim.script(ScriptedCall("echo", {"result": result}), "Done.")
    resolve_result(create_session(model, kind, tools=[echo_server]).run("Go."))
    assert "See." in get_result_texts(sim)[0]
    assert get_last_body_text(sim).count(PNG.data) == 2  # Once in the call's arguments, and once in its result.
