"""A call is executed only if its tool is offered and its arguments match the schema."""

import threading

import pytest
from support import CHAT, GPT, every_adapter, every_model, get_last_prompt, get_result_texts

from harness import StepLimitError
from harness.testing import Call, Reply


@pytest.mark.parametrize("model", [GPT, CHAT])
@pytest.mark.parametrize("arguments", ['{"n": ', "[1]", '{"n": NaN}', '{"n":' + "[" * 99 + "]" * 99 + "}"])
def test_malformed_arguments_are_rejected(create_session, sim, stub_tools, model, arguments):
    sim.script(Call("a", arguments), "Sorry.")
    create_session(model, tools=[stub_tools.a]).run("Go.")
    assert stub_tools.executed == []
    assert "arguments are wrong" in get_result_texts(sim)[0]


@every_adapter
def test_a_call_to_a_tool_redefined_after_the_request_is_rejected(create_session, sim, stub_tools, model):
    update = stub_tools.create_tool(
        "update", lambda: session.offer(stub_tools.create_tool("a", description="Now quite different."))
    )
    session = create_session(model, tools=[update, stub_tools.a])
    sim.script(Reply(calls=[Call("update"), Call("a")]), Call("a"), "Done.")
    session.run("Go.")
    assert stub_tools.executed == ["update", "a"]
    assert "redefined" in get_result_texts(sim)[1]
    assert get_last_prompt(sim).definitions["a"]["description"] == "Now quite different."


@every_model
def test_a_retraction_from_another_thread_rejects_a_call_from_an_in_flight_request(
    create_session, sim, stub_tools, model
):
    session = create_session(model, tools=[stub_tools.a])

    def retract_in_thread(prompt):
        thread = threading.Thread(target=session.retract, args=["a"])
        thread.start()
        thread.join()
        return Call("a")

    sim.script(retract_in_thread, "Fine.")
    session.run("Go.")
    assert stub_tools.executed == []
    assert "not available" in get_result_texts(sim)[0]


@every_model
def test_a_repeated_call_to_a_retracted_tool_is_not_executed(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.delete])
    sim.script(Call("delete"), "One.", Call("delete"), "Two.")
    session.run("One.")
    session.retract("delete")
    session.run("Two.")
    assert stub_tools.executed == ["delete"]


@every_adapter
def test_a_call_to_an_unavailable_tool_gets_an_error_result_and_repeats_are_limited(
    create_session, sim, stub_tools, model
):
    child = create_session(model, tools=[stub_tools.a, stub_tools.b]).child(["b"])
    sim.respond = lambda prompt: Call("a")
    with pytest.raises(StepLimitError, match="10 replies in a row"):
        child.run("Go.")
    assert "Available now: b." in get_result_texts(sim)[0]
    sim.script("Fine.")
    assert child.run().text == "Fine."
    assert stub_tools.executed == []


@every_adapter
def test_direct_and_dispatched_calls_are_validated_identically(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a], strategy="dispatch")
    direct_and_dispatched = Reply(calls=[Call("a"), Call("call_tool", {"name": "a", "arguments": {}})])
    sim.script(direct_and_dispatched, "One.", direct_and_dispatched, "Two.")
    session.run("One.")
    session.retract("a")
    session.run("Two.")
    assert stub_tools.executed == ["a", "a"]


@every_adapter
def test_a_dotted_tool_name_is_called_by_its_alias(create_session, sim, stub_tools, model):
    sim.script(Call("files_read"))
    create_session(model, tools=[stub_tools.create_tool("files.read")]).run("Go.")
    assert stub_tools.executed == ["files.read"]


@every_adapter
def test_a_root_union_schema_is_adapted_and_the_original_is_enforced(create_session, sim, stub_tools, model):
    branches = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("content", "url")]
    sim.script(Reply(calls=[Call("put"), Call("put", {"url": "x"})]))
    schema = {"type": "object", "anyOf": branches}
    create_session(model, tools=[stub_tools.create_tool("put", parameters=schema)]).run("Go.")
    assert list(get_last_prompt(sim).definitions["put"]["parameters"]["properties"]) == ["content", "url"]
    assert stub_tools.executed == ["put"]


@every_adapter
def test_a_recursive_reference_with_sibling_keywords_is_enforced(create_session, sim, stub_tools, model):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node", "minProperties": 1}}}
    sim.script(Reply(calls=[Call("walk", {"next": {}}), Call("walk", {"next": {"n": 1}})]))
    schema = {**node, "$defs": {"node": node}}
    create_session(model, tools=[stub_tools.create_tool("walk", parameters=schema)]).run("Go.")
    assert stub_tools.executed == ["walk"]
