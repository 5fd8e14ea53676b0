"""`system=` takes a function, whose varying text is sent after the cached prefix."""

import itertools
import re

import anthropic
import pytest
from support import (
    FABLE,
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    every_session_class,
    get_last_prompt,
    resolve_result,
)

from harness import ConfigError, Conversation, Session
from harness.simulator import Call, Reply

SYSTEM_MESSAGE_MODELS = [OPUS, FABLE, GPT, "gpt-6.1-sol", "gpt-5.4", "openai-chat:gpt-5.4"]


def create_clock_prompt():
    minutes = itertools.count(10)
    return lambda _: f"You are an agent.\n\nThe time is 09:{next(minutes)}.\n\n{LONG_SYSTEM_PROMPT}"


def format_mode_prompt(state):
    return f"You are an agent.\n\n# Mode\n{state['mode']}\n\n# Style\n{LONG_SYSTEM_PROMPT}"


def list_times(sim):
    return re.findall(r"09:\d\d", get_last_prompt(sim).text)


def get_cached_ratio(sim):
    return sim.exchanges[-1].usage.cache_read / get_last_prompt(sim).tokens


@pytest.fixture
def create_session(sim, stub_tools):
    def create_session(model, system, kind=Session, **options):
        return kind(model, system=system, tools=[stub_tools.read], **sim.connection, **options)

    yield create_session
    assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []


@pytest.mark.parametrize("model", [*SYSTEM_MESSAGE_MODELS, SONNET])
def test_a_clock_invalidates_the_cache_only_once(sim, create_session, model):
    session = create_session(model, create_clock_prompt())
    sim.script(*[Reply(calls=[Call("read")], thinking_tokens=20)] * 3, "Done.", "Fine.")
    session.run("One.")
    session.run("Two.")
    assert list_times(sim) == ["09:14"]
    assert get_cached_ratio(sim) > 0.8
    assert [request.rewrite for request in session.requests] == [False, True, False, False, False]
    assert sim.exchanges[-1].dropped_reasoning <= 1  # Only the first reply precedes the rewrite.


@pytest.mark.parametrize("model", [*SYSTEM_MESSAGE_MODELS, SONNET, GEMINI])
def test_the_model_sees_only_the_current_paragraph(sim, create_session, model):
    state = {}
    session = create_session(model, format_mode_prompt, context=state)
    for state["mode"] in ("Planning.", "Editing.", "Reviewing."):
        session.run("Go.")
    assert re.findall("Planning|Editing|Reviewing", get_last_prompt(sim).text) == ["Reviewing"]
    assert (get_cached_ratio(sim) > 0.8) == (model in SYSTEM_MESSAGE_MODELS)


def test_each_change_is_a_named_rewrite_on_llama_cpp(sim):
    sim.chat_server = "llama-cpp"
    session = Session("llama-cpp:local", system=create_clock_prompt(), base_url=f"{sim.url}/v1")
    for prompt in ("One.", "Two.", "Three."):
        session.run(prompt)
    assert "09:12" in get_last_prompt(sim).body["messages"][0]["content"]
    assert list_times(sim) == ["09:12"]
    assert [request.rewrite for request in session.requests] == [False, True, True]
    assert "the system prompt" in str(session.explain())


def test_a_constant_result_is_sent_like_a_string(sim, create_session):
    for system in (LONG_SYSTEM_PROMPT, lambda _: LONG_SYSTEM_PROMPT):
        create_session(OPUS, system).run("Go.")
    assert sim.exchanges[1].prompt.body == sim.exchanges[0].prompt.body


def test_text_that_stops_changing_returns_to_the_prefix(sim, create_session):
    state = {}
    session = create_session(OPUS, format_mode_prompt, context=state)
    for state["mode"] in ["Plan. " * 1000, *["Edit. " * 1000] * 12]:
        session.run("Go.")
    assert "Edit." in get_last_prompt(sim).body["system"][0]["text"]
    assert sum(request.rewrite for request in session.requests) == 2


@every_session_class
def test_the_function_can_be_async(sim, create_session, kind):
    async def greet_user(name):
        return f"Greet {name}."

    resolve_result(create_session(OPUS, greet_user, kind, context="Ada").run("Go."))
    assert get_last_prompt(sim).body["system"][0]["text"] == "Greet Ada."


@pytest.mark.parametrize("model", [FABLE, SONNET, GPT])
def test_a_resumed_session_keeps_the_split(sim, create_session, stub_tools, tmp_path, model):
    system, journal = create_clock_prompt(), tmp_path / "journal.jsonl"
    create_session(model, system, journal=journal).close()
    for _ in range(3):
        with Session.resume(journal, tools=[stub_tools.read], system=system, **sim.connection) as session:
            session.run("Go.")
    assert list_times(sim) == ["09:12"]
    assert get_cached_ratio(sim) > 0.9


@pytest.mark.parametrize(("options", "expected_times"), [({}, ["09:11"]), ({"system": "Be brief."}, [])])
def test_resuming_without_the_function(sim, create_session, options, expected_times):
    session = create_session(OPUS, create_clock_prompt())
    session.run("One.")
    session.run("Two.")
    Session.loads(session.dumps(), **sim.connection, **options).run("Three.")
    assert list_times(sim) == expected_times


def test_sub_agents_inherit_the_function_unless_they_have_a_system_prompt(sim, create_session):
    session = create_session(OPUS, create_clock_prompt())
    session.run("One.")
    session.run("Two.")
    times = []
    for subagent in (session.fork(), session.child(), session.child(system="Be brief.")):
        subagent.run("Go.")
        times.append(list_times(sim))
    assert times == [["09:12"], ["09:13"], []]


@pytest.mark.parametrize("model", [FABLE, SONNET, GPT])
def test_earlier_values_stay_hidden_after_history_edits(sim, create_session, model):
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=20)
    session = create_session(model, create_clock_prompt())
    edits = [
        lambda: session.remind("Be brief."),
        lambda: session.remind("Be kind."),
        lambda: session.rewind(2),
        lambda: session.compact(keep=1),
        lambda: session.switch(SONNET if model != SONNET else OPUS, **sim.connection),
    ]
    for edit in edits:
        edit()
        session.run("Go.")
        assert len(list_times(sim)) == 1
    assert list_times(sim) == ["09:14"]


def test_a_conversation_calls_the_function_for_each_request(sim):
    conversation = Conversation(OPUS, system=create_clock_prompt())
    with anthropic.Anthropic(base_url=sim.url, api_key="dummy") as client:
        for _ in range(3):
            conversation.user("Go.")
            conversation.receive(client.messages.create(**conversation.request()))
    assert list_times(sim) == ["09:12"]
    assert get_cached_ratio(sim) > 0.9


def test_a_function_without_a_parameter_is_rejected(create_session):
    with pytest.raises(ConfigError, match="must take one argument"):
        create_session(OPUS, lambda: "Be brief.")


def test_an_invalid_result_is_rejected_and_the_prompt_is_kept(sim, create_session):
    results = iter([["Be brief."], "Be brief."])
    session = create_session(OPUS, lambda _: next(results))
    with pytest.raises(ConfigError, match="must return a string or None, not list"):
        session.run("Go.")
    session.run()
    assert "Go." in get_last_prompt(sim).text


@pytest.mark.parametrize("model", [FABLE, SONNET])
def test_a_paused_turn_resumes_with_the_same_text(sim, create_session, model):
    sim.script("Fine.", Reply("Searching.", stop="pause", thinking_tokens=20), "Done.")
    session = create_session(model, create_clock_prompt())
    session.run("One.")
    session.run("Two.")
    assert list_times(sim) == ["09:11"]
