"""Validation of replayed hosted tool and tool search output."""

import httpx2
import pytest

USER = {"role": "user", "content": "Go."}
USER_STEP = {"type": "user_input", "content": [{"type": "text", "text": "Go."}]}
SEARCH = {"execution": "client", "call_id": "c1", "status": "completed"}
SEARCH_CALL = {"type": "tool_search_call", "arguments": {}, **SEARCH}
SEARCH_OUTPUT = {"type": "tool_search_output", "tools": [{"type": "function", "name": "b"}], **SEARCH}
IMAGE = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": "aW1hZ2U="}
CLIENT_SEARCH_TOOL = {"type": "tool_search", "execution": "client", "name": "load"}


def post_json(sim, path, **body):
    return httpx2.post(f"{sim.url}{path}", json=body, trust_env=False)


def post_response(sim, *items, **fields):
    return post_json(
        sim, "/v1/responses", **{"model": "gpt-6.2-sol", "store": False, "input": [USER, *items], **fields}
    )


def post_interaction(sim, *steps, path="/v1beta/interactions", tools=(CLIENT_SEARCH_TOOL,)):
    return post_json(sim, path, model="gemini-4-hydrogen", tools=tools, input=[USER_STEP, *steps])


def build_search_steps(result):
    call = {"type": "function_call", "id": "c1", "name": "load", "arguments": {}, "signature": "c2lnbmVk"}
    return [call, {"type": "function_result", "call_id": "c1", "name": "load", "result": result}]


@pytest.mark.parametrize(
    ("items", "fields", "expected_error"),
    [
        ([SEARCH_OUTPUT], {}, "No tool call found for tool search output with call_id c1."),
        ([SEARCH_CALL, USER], {}, "No tool output found"),
        ([SEARCH_CALL, SEARCH_OUTPUT], {"model": "gpt-5.2"}, "'tool_search' is not supported"),
        ([SEARCH_CALL, SEARCH_OUTPUT], {"tool_choice": {"type": "function", "name": "b"}}, "'b' not found"),
        ([IMAGE | {"action": "generate"}, USER], {}, "Unknown parameter: 'input[1].action'"),
        ([IMAGE | {"status": "failed", "result": None}, USER], {}, "'ig_1' not found"),
        ([{"role": "user", "content": [{"type": "input_file", "file_data": "data:;base64,"}]}], {}, "filename"),
    ],
)
def test_gpt_rejects_invalid_replayed_items(sim, items, fields, expected_error):
    assert expected_error in post_response(sim, *items, **fields).json()["error"]["message"]


def test_gpt_discards_hosted_mcp_output_when_store_is_false(sim):
    call = {"type": "mcp_call", "id": "mcp_1", "server_label": "s", "name": "n", "output": "word " * 1000}
    unstored_tokens, stored_tokens = (
        post_response(sim, call, USER, store=store).json()["usage"]["input_tokens"] for store in (False, True)
    )
    assert unstored_tokens < 100
    assert stored_tokens > 800


@pytest.mark.parametrize(
    ("steps", "expected_error"),
    [
        (
            build_search_steps([{"type": "function", "name": "b", "parameters": {"properties": {"x": {"$ref": "#"}}}}]),
            "The referenced name `#`",
        ),
        ([{"type": "mcp_server_tool_result", "call_id": "h", "result": {"a": {"$ref": "b"}}}, USER_STEP], "name `b`"),
        ([{"type": "model_output", "content": "Hi.", "annotations": []}, USER_STEP], "Unknown parameter 'annotations'"),
    ],
)
def test_gemini_rejects_invalid_replayed_steps(sim, steps, expected_error):
    assert expected_error in post_interaction(sim, *steps).json()["error"]["message"]


def test_only_vertex_rejects_a_hosted_mcp_server_with_tool_search(sim):
    tools = [CLIENT_SEARCH_TOOL, {"type": "mcp_server", "name": "s", "url": "https://mcp.example"}]
    assert post_interaction(sim, tools=tools).status_code == 200
    assert (
        post_interaction(sim, tools=tools, path="/v1beta1/projects/p/locations/global/interactions").status_code == 400
    )


@pytest.mark.parametrize(("includes_hosted_calls", "expected_status"), [(True, 200), (False, 400)])
def test_a_calling_mode_without_functions_requires_server_side_invocations(sim, includes_hosted_calls, expected_status):
    config = {"functionCallingConfig": {"mode": "AUTO"}, "includeServerSideToolInvocations": includes_hosted_calls}
    body = {"contents": [{"parts": [{"text": "News?"}]}], "tools": [{"googleSearch": {}}], "toolConfig": config}
    assert (
        post_json(sim, "/v1beta/models/gemini-3-flash-preview:generateContent", **body).status_code == expected_status
    )


def test_an_openrouter_model_id_selects_the_claude_rules(sim):
    tools = [{"name": name, "input_schema": {"type": "object"}, "defer_loading": name == "b"} for name in "ab"]
    body = {"model": "anthropic/claude-haiku-5.5", "max_tokens": 10, "tools": tools, "messages": [USER]}
    assert post_json(sim, "/api/v1/messages", **body).status_code == 200
    assert sim.exchanges[0].prompt.visible == {"a"}
