"""`auto_compact=` compacts when the context window fills, or when compaction lowers the cost."""

from support import LONG_SYSTEM_PROMPT, OPUS, every_adapter, get_last_prompt, get_result_texts, get_rewrite_reasons

from harness import Message, Session
from harness.testing import Call, Fault


def is_summary_request(prompt):
    return "Summarise the conversation" in prompt.last_user_text


def run_long_turn(create_session, sim, stub_tools, model, steps, **options):
    """Run one turn of `steps` tool calls, each with a result of about 2,500 tokens, and return the session."""
    step_indexes = iter(range(steps))
    work = stub_tools.create_tool("work", lambda n: f"result-{n} " + "word " * 2000)

    def respond(prompt):
        if is_summary_request(prompt):
            return "The summary."
        n = next(step_indexes, None)
        return "Done." if n is None else Call("work", {"n": n})

    sim.reset()
    sim.keep, sim.respond = False, respond
    session = create_session(model, tools=[work], system=LONG_SYSTEM_PROMPT, max_steps=steps + 1, **options)
    assert session.run("Go.").text == "Done."
    sim.keep = True
    return session


def count_compactions(session):
    return sum(entry.purpose == "compaction" for entry in session.requests)


@every_adapter
def test_auto_compaction_occurs_during_a_run(create_session, sim, stub_tools, model):
    session = create_session(
        model,
        tools=[stub_tools.create_tool("read", lambda: "word " * 3000)],
        auto_compact=True,
        capabilities={"window": 20_000},
    )
    call_indexes = iter(range(12))

    def respond(prompt):
        if "Summarise" in prompt.last_user_text:
            return "Summary."
        return "Done." if next(call_indexes, None) is None else Call("read")

    sim.respond = respond
    assert session.run("Go.").text == "Done."
    assert len(stub_tools.executed) == 12
    assert "compaction" in get_rewrite_reasons(session)
    assert max(exchange.prompt.tokens for exchange in sim.exchanges) < 22_000


def test_a_large_system_prompt_does_not_trigger_compaction(create_session, sim, stub_tools):
    sim.script(*[Call("a")] * 3)
    session = create_session(
        OPUS, tools=[stub_tools.a], system=LONG_SYSTEM_PROMPT, auto_compact=True, capabilities={"window": 16_000}
    )
    session.run("Go.")
    assert len(sim.exchanges) == 4


def test_a_long_run_is_compacted_and_costs_less(create_session, sim, stub_tools):
    uncompacted = run_long_turn(create_session, sim, stub_tools, OPUS, 90)
    compacted = run_long_turn(create_session, sim, stub_tools, OPUS, 90, auto_compact="cheapest")
    assert count_compactions(uncompacted) == 0
    assert count_compactions(compacted) > 0
    assert compacted.cost < uncompacted.cost
    assert [message.text for message in compacted.messages] == [message.text for message in uncompacted.messages]
    assert compacted.offered == {"work"}
    assert compacted.known == {"work"}

    sim.script(Call("harness_history", {"query": "RESULT-3 word"}), Call("harness_history", {"message": 8}), "Found.")
    with Session.loads(compacted.dumps(), tools=[stub_tools.work], **sim.connection) as loaded, loaded.phase():
        loaded.run("What was the fourth result?")
    search_result, message_text = get_result_texts(sim)[-2:]
    assert search_result.startswith("message 8 (tool), offset 0: result-3 word")
    assert message_text == uncompacted.messages[8].text


def test_a_short_run_is_not_compacted(create_session, sim, stub_tools):
    assert count_compactions(run_long_turn(create_session, sim, stub_tools, OPUS, 20, auto_compact="cheapest")) == 0


def test_a_message_added_during_a_chunked_summary_is_sent(create_session, sim):
    session = create_session(OPUS, auto_compact=True, capabilities={"window": 20_000})
    too_long = Fault(400, "prompt is too long: 300000 tokens > 200000 maximum")
    sim.script(too_long, too_long, lambda prompt: session.say("Steer.") or "The summary.")
    session.run("word " * 2500)
    assert get_last_prompt(sim).last_user_text == "Steer."
    assert "The summary." in get_last_prompt(sim).text


def test_an_imported_history_is_compacted_to_lower_the_cost(create_session):
    messages = [Message("user", "word " * 100_000), Message("assistant", "Read.")]
    session = create_session(OPUS, auto_compact="cheapest", messages=messages)
    for _ in range(12):
        session.run("More.")
    assert count_compactions(session) == 1
