"""Tool names, counts and results on every adapter."""

import json

import pytest
from support import (
    DATA_DIRECTORY,
    MODELS,
    OPUS,
    PNG,
    every_adapter,
    get_last_body_text,
    get_last_prompt,
    get_result_texts,
    needs_data,
)

from harness import ConfigError, LimitError, Tool
from harness.testing import Call, Reply


def test_the_tool_count_is_limited(create_session):
    with pytest.raises(LimitError, match="50,000"):
        create_session(OPUS, tools=[Tool(f"t{index}") for index in range(50_001)])
    with pytest.raises(LimitError, match="takes 128 tools"):
        create_session("openai-chat:gpt-5.2", tools=[Tool(f"t{index}") for index in range(129)]).run("Go.")


@every_adapter
def test_any_tool_name_is_callable(create_session, sim, stub_tools, model):
    names = ["files.read", "files_read", "9 lives", "x" * 200, "x" * 201, "größe", "call_tool"]
    session = create_session(model, tools=[stub_tools.create_tool(name) for name in names])
    sim.script(
        lambda prompt: Reply(calls=[Call(name) for name in prompt.callable if not name.startswith("harness")]), "Done."
    )
    session.run("Go.")
    assert sorted(stub_tools.executed) == sorted(names)
    assert get_last_prompt(sim).definitions["files_read"]["description"] == "The files_read tool."


@every_adapter
def test_empty_and_invalid_results_are_converted_to_valid_text(create_session, sim, stub_tools, model):
    outputs = ["", None, " ", "bad \udc80 name", b"\xff"]
    sim.script(Reply(calls=[Call("odd")] * len(outputs)), "Done.")
    create_session(model, tools=[stub_tools.create_tool("odd", iter(outputs).__next__)]).run("Go.")
    assert get_result_texts(sim)[:4] == ["(no output)"] * 3 + ["bad ? name"]
    assert "The tool ran, but its result cannot be sent" in get_result_texts(sim)[4]


@every_adapter
def test_images_are_sent_in_prompts_and_results(create_session, sim, stub_tools, model):
    sim.script(Call("shot"), "A dot.")
    create_session(model, tools=[stub_tools.create_tool("shot", lambda: ["Here.", PNG])]).run(["What is this?", PNG])
    assert get_last_body_text(sim).count(PNG.data) == 2


@needs_data
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("offered_later", [False, True])
def test_every_real_tool_can_be_offered(create_session, sim, stub_tools, model, offered_later):
    entries = [
        (path.stem, entry)
        for path in (DATA_DIRECTORY / "catalogs").iterdir()
        for entry in json.loads(path.read_text())["tools"]
    ]
    tools = [
        Tool(f"{server}.{entry['name']}", entry.get("description", ""), entry["inputSchema"])
        for server, entry in entries
    ]
    session = create_session(model, tools=[stub_tools.base, *([] if offered_later else tools)])
    session.run("One.")
    session.offer(tools)
    session.run("Two.")
    assert (
        len({name for name in get_last_prompt(sim).callable if not name.startswith("harness")}) == len(tools) + 1 == 254
    )


@pytest.mark.parametrize("timeout", [True, 0, float("inf"), float("nan"), 1e300])
def test_an_invalid_timeout_is_rejected(timeout):
    with pytest.raises(ConfigError, match="finite number of seconds"):
        Tool("a", timeout=timeout)
