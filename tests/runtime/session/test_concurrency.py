"""Concurrent sessions, re-entrant runs and `os.fork()`."""

import asyncio
import multiprocessing

import pytest
from support import CHAT, GEMINI, GPT, OPUS, get_last_body_text, resolve_result

from harness import AsyncSession, StateError
from harness.testing import Call

PRE_FORK_STATE = {}


def run_child_job(job_index):
    try:
        return PRE_FORK_STATE["session"].child().run(f"Job {job_index}").text
    except StateError as error:
        return str(error)


def test_a_reentrant_or_empty_run_raises_state_error(create_session, sim, stub_tools, caplog):
    session = create_session(OPUS, tools=[stub_tools.create_tool("again", lambda: session.run("Nested."))])
    sim.script(Call("again"), "Done.")
    session.run("Go.")
    assert "running already" in caplog.text
    assert "Nested." not in get_last_body_text(sim)
    with pytest.raises(StateError, match="Pass a prompt"):
        session.run()


def test_concurrent_sessions_have_isolated_tool_sets(create_session, sim, stub_tools):
    sim.respond = lambda prompt: ",".join(sorted(n for n in prompt.visible if n.startswith("own")))

    async def run_session(n):
        async with create_session([OPUS, GPT, GEMINI, CHAT][n % 4], AsyncSession, tools=[stub_tools.shared]) as session:
            session.offer(stub_tools.create_tool(f"own_{n}"))
            return (await session.run("Which?")).text

    async def run_scenario():
        return await asyncio.gather(*map(run_session, range(100)))

    assert resolve_result(run_scenario()) == [f"own_{n}" for n in range(100)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("journaled", [False, True])
def test_forked_processes_share_no_connection_or_journal(create_session, sim, tmp_path, journaled):
    sim.respond = lambda prompt: prompt.last_user_text
    PRE_FORK_STATE["session"] = session = create_session(OPUS, journal=tmp_path / "j.jsonl" if journaled else None)
    session.run("Warm the connection.")
    with multiprocessing.get_context("fork").Pool(3) as pool:
        results = pool.map_async(run_child_job, range(24), chunksize=1).get(60)
    if journaled:
        assert all("cannot share its journal" in result for result in results)
    else:
        assert results == [f"Job {job_index}" for job_index in range(24)]
    assert session.run("Still mine.").text == "Still mine."
