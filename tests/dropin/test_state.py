"""The drop-in's state after a restart, in a shared store, and when that store is unavailable."""

import socket

import pytest
from agents import SYSTEM
from dropin.helpers import (
    find_rewrites,
    run_tool_loop,
)

from harness import Store
from harness.dropin import shared_values


@pytest.mark.parametrize("kind", ["opus", "fable", "gpt"])
def test_losing_the_state_costs_one_rewrite(sim, create_agent, create_dropin_client, kind):
    create_agent.expects_rejections = (
        kind == "fable"
    )  # Only the vendor knows whether the earlier reasoning is still valid.
    agent = create_agent(kind)
    prompts = run_tool_loop(sim, agent, ["read"], ["read"], ["read", "edit"])[1:]
    agent.connect(sim.url, create_dropin_client())
    prompts += run_tool_loop(sim, agent, ["read", "edit"], ["read", "edit"], ["read", "list"], ["read"])[1:]
    assert len(find_rewrites(prompts)) == 1


@pytest.mark.parametrize("kind", ["sonnet", "fable", "gpt", "generate"])
def test_optimizers_share_their_state_through_a_store(sim, create_agent, create_dropin_client, tmp_path, kind):
    url = f"sqlite:///{tmp_path}/state.db"
    agent, prompts = create_agent(kind, system=f"A private system prompt. {SYSTEM}"), []
    for tools in [["read", "edit"], ["read", "edit"], ["read"], ["read", "edit"], ["read"]]:
        agent.connect(sim.url, create_dropin_client(store=Store(url)))
        prompts += run_tool_loop(sim, agent, tools)
    assert find_rewrites(prompts[1:]) == []
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"The edit tool" in stored
    assert not any(text in stored for text in (b"private system", b"Begin.", b"Done.", b"dummy-key"))


def test_a_corrupt_store_fails_no_request(sim, create_agent, create_dropin_client, tmp_path, caplog):
    (tmp_path / "state.db").write_text("This is no database. " * 100)
    agent = create_agent("fable", http_client=create_dropin_client(store=f"sqlite:///{tmp_path}/state.db"))
    assert run_tool_loop(sim, agent, ["read"], ["read", "edit"])[-1].callable == {"read", "edit"}
    assert "store" in caplog.text


def test_an_unresponsive_store_is_skipped_and_local_state_is_used(
    sim, create_agent, create_dropin_client, monkeypatch, caplog
):
    monkeypatch.setattr(shared_values, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = create_dropin_client(store=f"postgresql://test@127.0.0.1:{server.getsockname()[1]}/test")
        run_tool_loop(sim, create_agent("opus", client), ["read"], ["read"], ["read", "edit"])
    assert client.mender.tally.optimizations["tool changes"] == 1
    assert caplog.text.count("The drop-in's store failed") == 1
