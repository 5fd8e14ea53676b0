"""The dialects of llama.cpp, vLLM and SGLang."""

import json

import httpx2
import openai
import pytest

from harness.simulator import Call, Simulator, first_difference

QUESTION = {"role": "user", "content": "Hello"}
HISTORY = [QUESTION, {"role": "assistant", "content": "Hi."}]


def build_entry(name, **fields):
    return {"type": "function", "function": {"name": name, "description": "", "parameters": {}}, **fields}


READ, EDIT = build_entry("read"), build_entry("edit")


@pytest.fixture
def send_request(sim, openai_client):
    def send_request(server, messages=(QUESTION,), model="local", **fields):
        return openai_client.chat.completions.create(
            model=model, messages=list(messages), extra_body=fields, extra_headers={"x-harness-server": server}
        )

    return send_request


@pytest.fixture
def render_template(sim):
    def render_template(server="llama-cpp", **body):
        return httpx2.post(f"{sim.url}/apply-template", json=body, headers={"x-harness-server": server}, verify=False)

    return render_template


def test_llama_cpp_shows_the_template_tools_and_allows_the_request_tools(sim, send_request):
    send_request("llama-cpp", tools=[READ], chat_template_kwargs={"tools": [READ, EDIT]})
    assert sim.exchanges[-1].prompt.visible == {"read", "edit"}
    assert sim.exchanges[-1].prompt.callable == {"read"}


def test_llama_cpp_normalizes_only_the_request_tools(sim, send_request):
    entry = {"type": "function", "function": {"name": "read", "strict": True}}
    send_request("llama-cpp", tools=[entry])
    send_request("llama-cpp", tools=[entry], chat_template_kwargs={"tools": [READ]})
    send_request("llama-cpp", tools=[entry], chat_template_kwargs={"tools": [entry]})
    plain, normalized, verbatim = (exchange.prompt for exchange in sim.exchanges)
    assert first_difference(plain, normalized) is None
    assert first_difference(plain, verbatim) == "tools.0: tool 'read' changed"


@pytest.mark.parametrize(("text", "expected"), [(f"<tools>\n{json.dumps(EDIT)}\n</tools>", True), ("Use edit.", False)])
def test_a_late_tool_is_callable_only_if_a_message_defines_it(sim, send_request, text, expected):
    messages = [*HISTORY, {"role": "user", "content": text}]
    send_request("llama-cpp", messages, tools=[READ, EDIT], chat_template_kwargs={"tools": [READ]})
    assert ("edit" in sim.exchanges[-1].prompt.callable) == expected


def test_llama_cpp_returns_a_call_as_text_when_the_request_has_no_tools(sim, send_request):
    sim.script(Call("read"))
    message = send_request("llama-cpp", chat_template_kwargs={"tools": [READ]}).choices[0].message
    assert message.tool_calls is None
    assert message.content.startswith("<tool_call>")


def test_vllm_does_not_enforce_the_request_tools(sim, send_request):
    send_request("vllm", tools=[READ], chat_template_kwargs={"tools": [READ, EDIT]})
    assert sim.exchanges[-1].prompt.callable == {"read", "edit"}


@pytest.mark.parametrize(("ignored", "expected"), [((), '"edit"'), (("template_tools",), '"read"')])
def test_apply_template_renders_the_list_that_applies(sim, render_template, ignored, expected):
    sim.ignore = ignored
    response = render_template(messages=[QUESTION], tools=[READ], chat_template_kwargs={"tools": [EDIT]})
    assert expected in response.json()["prompt"]


def test_apply_template_follows_the_rule_for_late_system_messages(sim, render_template):
    messages = [QUESTION, {"role": "system", "content": "Late."}]
    assert "Late." in render_template(messages=messages).json()["prompt"]
    sim.ignore = ["system_messages"]
    assert "Late." not in render_template(messages=messages).json()["prompt"]
    sim.ignore, sim.off = (), ["system_messages"]
    assert render_template(messages=messages).is_error


@pytest.mark.parametrize(("ignored", "expected_status"), [((), 400), (("tool_grammar",), 200)])
def test_a_schema_that_is_not_shown_is_still_compiled_into_the_grammar(sim, render_template, ignored, expected_status):
    sim.ignore = ignored
    invalid = {"type": "function", "function": {"name": "edit", "parameters": {"properties": {"a": {"type": "word"}}}}}
    response = render_template(messages=[QUESTION], tools=[invalid], chat_template_kwargs={"tools": [READ]})
    assert response.status_code == expected_status


def test_only_llama_cpp_serves_apply_template_and_names_itself(render_template):
    assert render_template(messages=[QUESTION]).headers["server"] == "llama.cpp"
    assert render_template("vllm", messages=[QUESTION]).status_code == 404


@pytest.mark.parametrize(
    ("server", "model", "role", "expected"),
    [
        ("vllm", "deepseek-ai/DeepSeek-V4", "developer", True),
        ("vllm", "deepseek-ai/DeepSeek-V4", "system", False),
        ("vllm", "Qwen/Qwen3-8B", "developer", False),
        ("sglang", "moonshotai/Kimi-K3", "system", True),
        ("sglang", "Qwen/Qwen3-8B", "system", False),
    ],
)
def test_message_tools_apply_only_where_the_template_renders_them(sim, send_request, server, model, role, expected):
    send_request(server, [*HISTORY, {"role": role, "content": "New.", "tools": [EDIT]}, QUESTION], model, tools=[READ])
    assert ("edit" in sim.exchanges[-1].prompt.callable) == expected


def test_sglang_rejects_a_tool_that_is_defined_twice(send_request):
    with pytest.raises(openai.BadRequestError, match="must be unique"):
        send_request("sglang", [*HISTORY, {"role": "system", "tools": [READ]}, QUESTION], tools=[READ])


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_glm_loads_a_deferred_tool_by_name(sim, send_request, server):
    call = {"id": "call_1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "call_1", "content": [{"type": "tool_reference", "name": "edit"}]}
    tools = [READ, build_entry("edit", defer_loading=True)]
    send_request(server, model="zai-org/GLM-5.3", tools=tools)
    send_request(
        server, [QUESTION, {"role": "assistant", "tool_calls": [call]}, result], "zai-org/GLM-5.3", tools=tools
    )
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [{"read"}, {"read", "edit"}]


def test_an_unknown_chat_server_is_rejected():
    with pytest.raises(ValueError, match="Unknown chat_server 'llama'"):
        Simulator(chat_server="llama")
