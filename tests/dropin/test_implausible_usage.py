"""A gateway's placeholder token counts do not make the drop-in suspend its rewrites."""

from agents import Claude
from raw_server import RawResponse, RawServer

from harness.dropin import http_client


def build_response(body):
    call = {"type": "tool_use", "id": f"toolu_7Kd93mQx2Lp0{len(body['messages'])}", "name": "read", "input": {}}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [call], "usage": usage}
    return RawResponse(200, {**message, "stop_reason": "tool_use"})


def test_an_addition_is_appended_when_the_reported_prompt_is_smaller_than_the_overhead():
    with RawServer() as server, http_client(platform="direct") as client:
        server.response = build_response
        agent = Claude("claude-opus-5", server.url, client)
        agent.run_step(["read"], "Read it.")
        agent.run_step(["read"])
        agent.run_step(["read", "write"])
    loaded_tools = [tool["name"] for tool in server.requests[-1].body["tools"] if not tool.get("defer_loading")]
    assert loaded_tools == ["read"]
