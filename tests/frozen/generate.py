"""Writes `fixtures/frozen/0.2.0`. It must run with release 0.2.0 (commit 4ea9e82) installed:

    PYTHONPATH=tests python tests/frozen/generate.py

The files are what users have stored, so they are never written again. A new format gets a directory of its own.
"""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import agents
import frozen_agent
from frozen_agent import FIXTURE_DIRECTORY, SYSTEM_PROMPT, create_tools, get_resume_arguments
from servers import PostgresServer, run_temporal_server
from support import PNG
from temporalio.client import Client

from harness import HostedTool, Message, ProviderError, Session, Store, dropin
from harness.simulator import Call, Fault, Reply, Simulator
from harness.temporal import DurableSession, make_worker

MODELS = ["claude-fable-5-2", "claude-sonnet-5", "gpt-6.2-sol", "gemini-4-hydrogen", "openai-chat:gpt-5.2"]
STORE_MODEL = "claude-opus-5"
OFFERED = ["read", "list", "dump", "pay", "billing"]


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data) + "\n")


def run_conversation(session, simulator):
    """Produce every record type. Yield a name and a session at each state that is to be stored."""
    simulator.script(Reply(calls=[Call("read", {"path": "a"}), Call("dump")], thinking="Hmm."), "Read.")
    session.run(["Read it.", PNG])
    session.retract("list", for_good=True)
    session.retract("read", seconds=60)
    session.offer("files.edit", "git")
    session.instruct("Answer in French.")
    session.remind("Be brief.")
    session.run("Go on.")
    simulator.clock.advance(90)
    with session.phase("late"):
        session.run("Inside a phase.")
    if session.model.startswith("gpt-6"):
        session.offer(HostedTool("shell", openai={"type": "local_shell"}))  # The endpoint cannot run it.
        session.run("With an unsupported tool.")
        session.retract("shell")
    simulator.script(Fault(400, "Could not process image"), "Fine.")
    for prompt in (["Look.", PNG], "Never mind."):
        with contextlib.suppress(ProviderError):
            session.run(prompt)
    simulator.script(Call("pay", {"path": "a"}), "Paid.", Call("billing", {"task": "Refund."}), Call("refund"))
    session.approve(session.run("Pay.").pending[0], {"path": "b"})
    session.run()
    paused = session.run("Refund.")
    yield "paused", session

    session.approve(paused.pending[0])
    session.run()
    message_count = len(session.messages)
    session.run("This is rewound.")
    session.rewind(message_count)
    simulator.off = ["tool_changes", "inline_tools", "allowed_tools", "system_input"]
    session.retract("files.edit")
    session.run("After a rejected feature.")
    simulator.off = []
    session.compact(keep=1)
    session.offer("late")
    session.run("After the summary.")
    yield "compacted", session

    fork = session.fork(["read"])
    fork.run("A side task.")
    yield "forked", fork


def describe_continuation(open_session, model):
    with Simulator() as simulator, open_session(**get_resume_arguments(model, simulator)) as session:
        state = frozen_agent.describe_session(session)
        return {"model": model, "state": state, "next_request": frozen_agent.continue_session(session, simulator)}


def create_session(model, simulator, journal):
    history = [Message("user", "An imported question."), Message("assistant", "An imported answer.")]
    options = {"offered": OFFERED, "system": SYSTEM_PROMPT, "max_result_chars": 1000, "messages": history}
    return Session(**get_resume_arguments(model, simulator), **options, journal=journal)


def write_journals(scratch_directory):
    output_directory = FIXTURE_DIRECTORY / "journals"
    output_directory.mkdir(parents=True)
    for model in MODELS:
        stem = model.replace(":", "-")
        journal = scratch_directory / stem
        with Simulator() as simulator, create_session(model, simulator, journal) as session:
            for state_name, current in run_conversation(session, simulator):
                path = output_directory / f"{stem}-{state_name}.jsonl"
                if current is session:
                    shutil.copy(journal, path)
                    open_session = partial(Session.resume, shutil.copy(journal, scratch_directory / path.name))
                else:  # A fork has no file.
                    path.with_suffix(".dumps").write_text(current.dumps())
                    open_session = partial(Session.loads, current.dumps())
                write_json(path.with_suffix(".expected.json"), describe_continuation(open_session, model))


async def run_workflows(address, store, simulator, name):
    """Leave answered and unanswered inbox rows in `store`, and return the workflow's histories, oldest first."""
    client = await Client.connect(address, identity="frozen")
    chat = DurableSession(client, store, "durable", task_queue=name)
    arguments = {"model": STORE_MODEL, "tools": create_tools(), "system": SYSTEM_PROMPT, **simulator.connection}
    arguments |= {"offered": ["read", "list", "pay"], "clock": simulator.clock}
    simulator.script(Fault(429, retry_after=1), Call("read"), Call("pay"), "Paid.", Fault(400, "Invalid request."))
    async with make_worker(client, store, lambda _: arguments, task_queue=name):
        paused = await chat.result(await chat.start(["Read and pay.", PNG]))  # Inbox row 1
        await chat.approve(paused.pending[0], {"path": "b"})
        await chat.run()  # Row 3
        with contextlib.suppress(ProviderError):
            await chat.run("This one fails.")  # Row 4
        await chat.offer("late")
        await chat.instruct("Answer in French.")
        await chat.run("Again.")
    await asyncio.sleep(2)  # Temporal's list of workflows is updated asynchronously.
    executions = client.list_workflows(f"WorkflowId = '{chat.workflow_id}'")
    histories = [history async for history in executions.map_histories()][::-1]
    with contextlib.suppress(TimeoutError):  # No worker is running, so rows 8 and 9 stay unanswered.
        await asyncio.wait_for(chat.retract("list", for_good=True), 2)
    await chat.start(frozen_agent.NEXT_PROMPT)
    return histories


async def continue_workflow(address, store, name):
    client = await Client.connect(address)
    with Simulator() as simulator:
        arguments = {"model": STORE_MODEL, "tools": create_tools(), "clock": simulator.clock, **simulator.connection}
        async with make_worker(client, store, lambda _: arguments, task_queue=name):
            await DurableSession(client, store, "durable", task_queue=name).result(9)
        return simulator.exchanges[-1].prompt.body


def write_store(name, url, copy_database, temporal_address):
    with Store(url) as store, Simulator() as simulator:
        with create_session(STORE_MODEL, simulator, store["chat"]) as session:
            list(run_conversation(session, simulator))
        histories = asyncio.run(run_workflows(temporal_address, store, simulator, name))
    copy_database()
    with Store(url) as store:
        expected = describe_continuation(partial(Session.resume, store["chat"]), STORE_MODEL)
        expected["next_durable_request"] = asyncio.run(continue_workflow(temporal_address, store, f"{name}-next"))
    write_json(FIXTURE_DIRECTORY / "stores" / f"{name}.expected.json", expected)
    return histories


def dump_postgres(server):
    """Write `pg_dump`'s statements without its session settings, so that they load into any schema."""
    command = ["pg_dump", "--inserts", "--no-owner", server.get_url()]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    statements = [line for line in lines if line and not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog"))]
    text = "\n".join(statements).replace(" public.harness_", " harness_")
    (FIXTURE_DIRECTORY / "stores" / "postgresql.sql").write_text(text + "\n")


def write_stores_and_histories(scratch_directory):
    (FIXTURE_DIRECTORY / "stores").mkdir()
    database = scratch_directory / "store.db"
    with run_temporal_server(max_history_length=40) as address, PostgresServer() as server:
        write_store("postgresql", server.get_url(), lambda: dump_postgres(server), address)
        output_path = FIXTURE_DIRECTORY / "stores" / "sqlite.db"
        histories = write_store("sqlite", f"sqlite:///{database}", lambda: shutil.copy(database, output_path), address)
    for index, history in enumerate(histories):
        write_json(FIXTURE_DIRECTORY / "temporal" / f"history-{index}.json", history.to_json_dict())


def write_record():
    with (
        Simulator() as simulator,
        dropin.http_client(record=FIXTURE_DIRECTORY / "record.jsonl", platform="direct") as http_client,
    ):
        for name in ("opus", "gpt", "chat", "gemini", "generate"):
            agent_class, model = agents.AGENTS[name]
            agent = agent_class(model, simulator.url, http_client, system=agents.SYSTEM[:10_600])
            simulator.script(Call("read"), "Read.", "Done.")
            agent.run_step(["read"], "Read it.")
            agent.run_step(["read"], stream=True)
            agent.run_step(["read", "write"], "Write it.")


if __name__ == "__main__":
    for variable in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_"))
    ]:
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as directory:
        write_journals(Path(directory))
        write_stores_and_histories(Path(directory))
    write_record()
