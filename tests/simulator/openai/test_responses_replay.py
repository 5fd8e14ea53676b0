"""The forms in which real clients replay items: without ids, by reference, with metadata, or as custom calls."""

import openai
import pytest
from simulator.openai.builders import OUTPUT_ITEM, build_message, replay_output

from harness.simulator import Call, Reply

CALL = Call("a", id="c1")
CUSTOM_TOOL = {"type": "custom", "name": "exec"}
CODEX_MESSAGE = build_message("hi") | {"internal_chat_message_metadata_passthrough": {"turn_id": "1"}}


def build_history_without_id(sim, create_response, reply):
    sim.script(reply)
    reasoning, successor = replay_output(create_response(build_message("hi")))
    del successor["id"]
    return [build_message("hi"), reasoning, successor, OUTPUT_ITEM if "call_id" in successor else build_message("go")]


@pytest.mark.parametrize(("reply", "store"), [(CALL, False), (CALL, True), ("Hello.", False)])
def test_item_after_reasoning_needs_no_id(sim, create_response, reply, store):
    history = build_history_without_id(sim, create_response, reply)
    assert create_response(*history, store=store).input_transformations == []


def test_message_after_reasoning_needs_an_id_if_store_is_true(sim, create_response):
    history = build_history_without_id(sim, create_response, "Hello.")
    with pytest.raises(openai.BadRequestError, match="required following item"):
        create_response(*history, store=True)


def test_item_reference_is_equivalent_to_the_stored_item(sim, create_response):
    sim.script(Reply("Checking.", calls=[CALL]))
    items = replay_output(create_response(build_message("hi"), store=True))
    references = [{"type": "item_reference", "id": item["id"]} for item in items]
    for replayed_items in (items, references):
        create_response(build_message("hi"), *replayed_items, OUTPUT_ITEM, store=True)
    assert sim.exchanges[2].prompt.blocks == sim.exchanges[1].prompt.blocks


def test_reference_to_an_unstored_item_is_not_found(create_response):
    item_id = create_response(build_message("hi"), store=False).output[-1].id
    with pytest.raises(openai.NotFoundError, match=item_id):
        create_response(build_message("hi"), {"type": "item_reference", "id": item_id}, build_message("go"))


def test_codex_metadata_does_not_change_the_prompt(sim, create_response):
    create_response(build_message("hi"))
    create_response(CODEX_MESSAGE)
    assert sim.exchanges[1].prompt.blocks == sim.exchanges[0].prompt.blocks


def test_azure_rejects_codex_metadata(sim):
    with (
        openai.AzureOpenAI(azure_endpoint=sim.url, api_key="dummy", api_version="preview") as azure,
        pytest.raises(openai.BadRequestError, match="Unknown parameter"),
    ):
        azure.responses.create(model="gpt-6.2-sol", input=[CODEX_MESSAGE])


def test_custom_tool_call_streams_its_input(sim, create_response):
    sim.script(Call("exec", "print(1 + 1)"))
    events = list(create_response(build_message("hi"), tools=[CUSTOM_TOOL], stream=True))
    deltas = [event.delta for event in events if event.type == "response.custom_tool_call_input.delta"]
    assert "".join(deltas) == "print(1 + 1)"
    assert events[-1].response.output[-1].type == "custom_tool_call"


def test_custom_tool_output_is_a_tool_result(sim, create_response):
    sim.script(Call("exec", "print(1 + 1)", id="c1"))
    items = replay_output(create_response(build_message("hi"), tools=[CUSTOM_TOOL]))
    output = {"type": "custom_tool_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "2"}]}
    create_response(build_message("hi"), *items, output, tools=[CUSTOM_TOOL])
    assert sim.exchanges[-1].prompt.results == [("c1", "2", False)]
