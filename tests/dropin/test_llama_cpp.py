"""On llama.cpp, the drop-in keeps the prompt's tool list fixed, and the server's grammar enforces the client's."""

import asyncio
import itertools
import json

import httpx2
import openai
import pytest
from agents import KEY, SYSTEM, Chat, build_tool_spec
from dropin.helpers import LONG_TEXT, find_rewrites, run_tool_loop, run_turn
from support import get_last_body_text, get_last_prompt

from harness.dropin import async_http_client
from harness.dropin.server_detection import RETRY_DELAY_SECONDS
from harness.simulator import Call

CHANGES = [["read"], ["read"], ["read", "edit"], ["read"], ["read", "edit", "review"]]


@pytest.fixture(autouse=True)
def simulate_llama_cpp(sim):
    sim.chat_server = "llama-cpp"


@pytest.fixture
def create_local_agent(sim, create_dropin_client):
    def create_local_agent(platform="llama-cpp", **options):
        return Chat("granite", sim.url, create_dropin_client(platform=platform), **options)

    return create_local_agent


def list_roles(prompt):
    return [message["role"] for message in prompt.body["messages"]]


def get_user_texts(sim):
    return [message["content"] for message in get_last_prompt(sim).body["messages"] if message["role"] == "user"]


@pytest.mark.parametrize("stream", [False, True])
def test_changes_inside_a_tool_loop_extend_the_prompt(sim, create_local_agent, stream):
    prompts = run_tool_loop(sim, create_local_agent(), *CHANGES, stream=stream)
    assert find_rewrites(prompts) == []
    assert [prompt.callable for prompt in prompts] == [set(names) for names in CHANGES]


def test_a_change_between_turns_adds_no_message(sim, create_local_agent):
    """Some templates reject a late system message, and others two consecutive user messages."""
    sim.off = ["system_messages"]
    agent = create_local_agent()
    for tools in (["read", "list"], ["read", "edit"], ["read", "edit"]):
        run_turn(sim, agent, tools)
    assert find_rewrites([exchange.prompt for exchange in sim.exchanges]) == []
    assert list_roles(get_last_prompt(sim)) == ["system", *(message["role"] for message in agent.history[:-1])]
    assert get_user_texts(sim)[1].endswith(LONG_TEXT)
    assert get_last_prompt(sim).callable == {"read", "edit"}


def test_a_redefinition_is_appended_and_enforced(sim, create_local_agent):
    new_version = build_tool_spec("read", version=1)
    prompts = run_tool_loop(sim, create_local_agent(), ["read"], [new_version])
    assert find_rewrites(prompts) == []
    assert prompts[-1].definitions["read"] == new_version
    assert prompts[-1].body["tools"] == [{"type": "function", "function": new_version}]


def test_an_empty_list_shows_no_tool(sim, create_local_agent):
    """Without `tools`, the server has no grammar, and would return a call to a shown tool as text."""
    agent = create_local_agent()
    run_tool_loop(sim, agent, ["read"], ["read", "edit"])
    agent.run_step([])
    assert get_last_prompt(sim).visible == set()
    assert "<tools>" not in get_last_body_text(sim)


def test_fields_that_the_server_drops_do_not_change_the_prompt(sim, create_local_agent):
    read = {"strict": False, "parameters": {"type": "object"}, "name": "read"}
    assert find_rewrites(run_tool_loop(sim, create_local_agent(), [read, "edit"], [read])) == []


def test_the_clients_template_arguments_are_kept(sim, create_local_agent):
    agent = create_local_agent(extra_body={"chat_template_kwargs": {"enable_thinking": False}})
    prompts = run_tool_loop(sim, agent, *CHANGES)
    assert prompts[-1].body["chat_template_kwargs"].keys() == {"enable_thinking", "tools"}


def test_a_client_that_sets_the_template_tools_is_not_rewritten(sim, create_local_agent):
    agent = create_local_agent(extra_body={"chat_template_kwargs": {"tools": []}})
    prompts = run_tool_loop(sim, agent, *CHANGES)
    assert prompts[-1].body["chat_template_kwargs"] == {"tools": []}


def test_a_call_that_escapes_the_grammar_is_not_returned(sim, create_local_agent):
    agent = create_local_agent()
    run_tool_loop(sim, agent, ["read", "edit"])
    sim.script(Call("edit"), Call("read"))
    assert agent.run_step(["read"]) == ["read"]


# Detection


def test_the_server_header_selects_the_platform(sim, create_local_agent):
    assert find_rewrites(run_tool_loop(sim, create_local_agent(platform=None), *CHANGES)) == []


def test_another_server_is_not_probed(sim, create_dropin_client):
    sim.chat_server, paths = "vllm", []
    client = create_dropin_client(platform=None)
    client.event_hooks["request"].append(lambda request: paths.append(request.url.path))
    run_tool_loop(sim, Chat("granite", sim.url, client), *CHANGES)
    assert [path for path in paths if not path.endswith("/chat/completions")] == []


def test_detection_runs_once_over_the_clients_connection(sim, create_dropin_client):
    client, requests = create_dropin_client(platform="llama-cpp"), []
    client.event_hooks["request"].append(requests.append)
    run_tool_loop(sim, Chat("granite", sim.url, client), *CHANGES)
    is_probe = [request.url.path == "/apply-template" for request in requests]
    assert [key for key, _ in itertools.groupby(is_probe)] == [True, False]
    assert {request.headers["authorization"] for request in requests} == {f"Bearer {KEY}"}


def test_an_async_client_detects_the_server(sim):
    async def send_requests():
        async with openai.AsyncOpenAI(
            base_url=sim.url, api_key=KEY, http_client=async_http_client(platform="llama-cpp", verify=False)
        ) as client:
            messages = [{"role": "user", "content": "Begin."}]
            for names in (["read"], ["read", "edit"]):
                tools = [{"type": "function", "function": build_tool_spec(name)} for name in names]
                await client.chat.completions.create(model="granite", messages=messages, tools=tools)
                messages = [*messages, {"role": "assistant", "content": "Fine."}, {"role": "user", "content": "Go on."}]

    asyncio.run(send_requests())
    assert find_rewrites([exchange.prompt for exchange in sim.exchanges]) == []


@pytest.mark.parametrize("feature", ["template_tools", "tool_grammar"])
def test_a_server_without_the_behaviour_gets_a_new_list(sim, create_local_agent, feature):
    sim.ignore = [feature]
    prompts = run_tool_loop(sim, create_local_agent(), ["read"], ["read", "edit"])
    assert "chat_template_kwargs" not in prompts[-1].body
    assert prompts[-1].callable == {"read", "edit"}


def test_a_failed_detection_is_repeated_after_a_delay(sim, create_dropin_client):
    client = create_dropin_client(platform="llama-cpp")

    def fail_probe(request):
        if request.url.path == "/apply-template":
            raise httpx2.ReadTimeout("timed out")

    client.event_hooks["request"].append(fail_probe)
    agent = Chat("granite", sim.url, client)
    run_tool_loop(sim, agent, ["read"])
    client.event_hooks["request"].clear()
    assert "chat_template_kwargs" not in run_tool_loop(sim, agent, ["read", "edit"])[0].body
    sim.clock.advance(RETRY_DELAY_SECONDS + 1)
    assert "chat_template_kwargs" in run_tool_loop(sim, agent, ["read"])[0].body


def test_appended_tools_return_to_the_list_when_the_server_is_replaced(sim, create_local_agent):
    agent = create_local_agent(platform=None)
    run_tool_loop(sim, agent, *CHANGES)
    sim.ignore = ["template_tools"]
    sim.clock.advance(4000)
    (prompt,) = run_tool_loop(sim, agent, CHANGES[-1])
    assert "chat_template_kwargs" not in prompt.body
    assert prompt.callable == set(CHANGES[-1])


# A varying system prompt


def run_turns_with_clock(sim, agent, minutes):
    for minute in minutes:
        agent.system = f"It is 10:0{minute}.\n\n{SYSTEM}"
        run_turn(sim, agent)


def test_a_clock_moves_to_the_last_user_message_that_has_a_reply(sim, create_local_agent):
    run_turns_with_clock(sim, create_local_agent(), [0, 1, 2])
    assert get_user_texts(sim) == [LONG_TEXT, f"It is 10:02.\n\n{LONG_TEXT}", LONG_TEXT]
    assert get_last_body_text(sim).count("It is 10:") == 1


def test_an_unchanged_clock_stays_in_its_message(sim, create_local_agent):
    run_turns_with_clock(sim, create_local_agent(), [0, 1, 1, 1, 1])
    assert find_rewrites([exchange.prompt for exchange in sim.exchanges[2:]]) == []
    assert get_user_texts(sim)[0].startswith("It is 10:01.")


def test_a_clock_that_changes_in_a_tool_loop_never_follows_a_result(sim, create_local_agent):
    agent = create_local_agent()
    for minute in range(3):
        agent.system = f"It is 10:0{minute}.\n\n{SYSTEM}"
        run_tool_loop(sim, agent, ["read"])
    assert get_user_texts(sim) == ["It is 10:02.\n\nBegin."]


def test_a_first_request_keeps_its_clock_in_the_system_prompt(sim, create_local_agent):
    agent = create_local_agent()
    run_turns_with_clock(sim, agent, [0, 1, 2])
    agent.history = []
    agent.run_step(["read"], "Hello")
    assert get_user_texts(sim) == ["Hello"]


def test_a_paragraph_keeps_its_system_authority(sim, create_local_agent):
    agent = create_local_agent()
    for mode in ("plan", "build", "test"):
        agent.system = f"{SYSTEM}\n\nThe mode is {mode}."
        run_turn(sim, agent)
    assert "The mode is test." in json.dumps(get_last_prompt(sim).body["messages"][0])
