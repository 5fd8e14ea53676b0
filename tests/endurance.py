"""Kills workers at random during conversations, and checks the stored state. It needs PostgreSQL on the PATH.

python tests/endurance.py temporal 200 50    200 conversations on three Temporal workers, through 50 kills
python tests/endurance.py service 200 50     The same on two workers of examples/service
"""

import asyncio
import contextlib
import hashlib
import itertools
import json
import logging
import multiprocessing
import os
import random
import runpy
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

import httpx2
from servers import PostgresServer, find_free_port, run_temporal_server

from harness import Context, Session, Store, Tool, tool
from harness.engine.journal import records
from harness.plugin import hookimpl
from harness.simulator import Call, Reply, Simulator, first_difference

SERVICE = Path(__file__).parents[1] / "examples/service/app.py"
MODEL = "claude-opus-5"
LEASE_SECONDS = 3
MAX_CONCURRENT_CONVERSATIONS = 12
REQUESTS_PER_CONVERSATION = 5


# The workers


def build_agent_arguments(directory, connection):
    """The file `effects` gets a line for each call that runs, and `acknowledged` one for each event that is final."""

    def append_line(file, line):
        with (directory / file).open("a") as log:
            log.write(f"{line}\n")

    class Acknowledger:
        @hookimpl
        def harness_event(self, event):
            append_line("acknowledged", hash_record(records.encode_event(event)))

    def work(number: int, context: Context) -> str:
        """Do a piece of work."""
        append_line("effects", number)
        if number % 2:
            context.session.retract("extra")
        else:
            context.session.offer("extra")
        time.sleep(0.05)
        return "Worked."

    def pay(number: int) -> str:
        """Pay."""
        append_line("effects", number)
        time.sleep(0.05)
        return "Paid."

    tools = [tool(work), tool(pay, approval=True), Tool("extra")]
    # With these, nothing may rewrite the prompt: the strategy appends, and the cache never seems to have expired.
    appending = {"strategy": "native", "clock": lambda: 0.0}
    return {"model": MODEL, "tools": tools, "plugins": [Acknowledger()], **appending, **connection}


def hash_record(record):
    return f"{record.type}:{hashlib.sha256(record.data.encode()).hexdigest()}"


def run_temporal_worker(url, directory, connection, address):
    from temporalio.client import Client

    from harness.temporal import make_worker

    async def main():
        arguments, store = build_agent_arguments(directory, connection), Store(url, hold=LEASE_SECONDS)
        short_timeouts = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
        await make_worker(
            await Client.connect(address), store, lambda _: arguments, task_queue="q", **short_timeouts
        ).run()

    logging.getLogger("temporalio").setLevel(logging.ERROR)
    asyncio.run(main())


def run_service_worker(url, directory, connection, port):
    import uvicorn

    os.environ.update(STORE_URL=url, HOLD_SECONDS=str(LEASE_SECONDS), SERVICE_TOKENS='{"token": "ada"}')
    service = runpy.run_path(str(SERVICE), run_name="service")
    service["agent"].update(build_agent_arguments(directory, connection))
    logging.getLogger("service").setLevel(logging.ERROR)
    uvicorn.run(service["app"], host="127.0.0.1", port=port, log_level="error")


class WorkerPool:
    """Worker processes. They are forked from one that has imported the libraries, so that they start quickly."""

    def __init__(self, work, arguments_of_each):
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(["harness", "anthropic", "genai_prices", "psycopg", "fastapi", "uvicorn"])
        self.work, self.arguments = work, arguments_of_each
        self.workers = [self.start(arguments) for arguments in arguments_of_each]

    def start(self, arguments):
        worker = self.processes.Process(target=self.work, args=arguments, daemon=True)
        worker.start()
        return worker

    def kill_and_replace(self, index):
        assert self.workers[index].is_alive(), "A worker died by itself."
        self.workers[index].kill()
        self.workers[index].join()
        self.workers[index] = self.start(self.arguments[index])

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.join()


# The model and the clients


class ScriptedModel:
    """Works twice, pays and answers. After the second prompt it works and answers. Each reply's text is unique."""

    def __init__(self):
        self.numbers = itertools.count()
        self.requests = defaultdict(list)
        self.count = 0

    def __call__(self, prompt):
        name, turn = prompt.last_user_text.split()[:2]
        steps = {("first", 0): ["work", "work"], ("first", 2): ["pay"], ("second", 3): ["work"]}
        calls = [Call(each, {"number": next(self.numbers)}) for each in steps.get((turn, len(prompt.results)), [])]
        self.count += 1
        text = f"{'Working' if calls else 'Answer'} {self.count}"
        self.requests[name].append((prompt, text))
        return Reply(text, calls)


def list_prompts(name):
    return [f"{name} first", f"{name} second"]


async def run_temporal_client(client, store, name):
    from harness.temporal import DurableSession

    chat = DurableSession(client, store, f"ada/{name}", task_queue="q")
    for prompt in list_prompts(name):
        result = await chat.run(prompt)
        while result.pending:
            await chat.approve(result.pending[0])
            result = await chat.run()
        assert result.text.startswith("Answer")
        await chat.retract("extra")


async def run_http_client(client, ports, name):
    """Run one conversation. After any failure, read its state and resume from there."""
    while True:
        chat = f"http://127.0.0.1:{random.choice(ports)}/chats/{name}"
        with contextlib.suppress(httpx2.TransportError):
            response = await client.get(f"{chat}/ag-ui")
            assert response.status_code in (200, 404), response.text
            if response.status_code == 404:
                response = await client.put(chat)
            elif not response.json()["running"]:
                body = build_next_request(name, response.json())
                if body is None:
                    return
                response = await client.post(f"{chat}/ag-ui", json={"threadId": name, "runId": "1", **body})
                assert response.status_code in (200, 409), response.text
                if response.status_code == 200:
                    continue
        await asyncio.sleep(0.3)


def build_next_request(name, state):
    messages = state["messages"]
    if state["interrupts"]:
        approval = {"interruptId": state["interrupts"][0]["id"], "status": "resolved", "payload": {"approved": True}}
        return {"messages": messages, "resume": [approval]}
    if messages and not messages[-1]["content"].startswith("Answer"):
        return {"messages": messages}
    for prompt in list_prompts(name):
        if prompt not in [message["id"] for message in messages]:
            return {"messages": [*messages, {"id": prompt, "role": "user", "content": prompt}]}
    return None


# The trial


async def run_clients_with_kills(run_client, names, pool, model, kills):
    """Schedule the kills by request count, not by time, so that all of them happen during the conversations."""
    turns, generator = asyncio.Semaphore(MAX_CONCURRENT_CONVERSATIONS), random.Random(0)

    async def run_conversation(name):
        async with turns:
            await run_client(name)

    all_conversations = asyncio.gather(*map(run_conversation, names))
    for kill in range(1, kills + 1):
        while (
            model.count < 0.9 * REQUESTS_PER_CONVERSATION * len(names) * kill / kills and not all_conversations.done()
        ):
            await asyncio.sleep(0.005)
        await asyncio.sleep(generator.uniform(0, 0.06))
        if all_conversations.done():
            all_conversations.result()
            raise AssertionError("The conversations ended before the kills did.")
        await asyncio.to_thread(pool.kill_and_replace, generator.randrange(len(pool.workers)))
    await all_conversations


async def run_trial(address, url, directory, connection, names, model, kills):
    shared = (url, directory, connection)
    async with contextlib.AsyncExitStack() as stack:
        if address:
            from temporalio.client import Client

            pool = WorkerPool(run_temporal_worker, [(*shared, address)] * 3)
            stack.callback(pool.close)
            client, store = await Client.connect(address), stack.enter_context(Store(url, hold=LEASE_SECONDS))
            await run_clients_with_kills(
                lambda name: run_temporal_client(client, store, name), names, pool, model, kills
            )
        else:
            ports = [find_free_port(), find_free_port()]
            pool = WorkerPool(run_service_worker, [(*shared, port) for port in ports])
            stack.callback(pool.close)
            client = httpx2.AsyncClient(headers={"authorization": "Bearer token"}, timeout=120, trust_env=False)
            await stack.enter_async_context(client)
            await run_clients_with_kills(lambda name: run_http_client(client, ports, name), names, pool, model, kills)


def check_conversation(name, messages, requests, effects, totals):
    assert [each.text for each in messages if each.role == "user"] == list_prompts(name), "A prompt is lost or doubled."
    assert messages[-1].text.startswith("Answer"), "A conversation did not finish."
    for result in (each for each in messages if each.role == "tool"):
        runs = effects.pop(str(result.calls[0].arguments["number"]), 0)
        allowed = {"ok": (1,), "interrupted": (0, 1)}.get(result.status, (0,))
        assert runs in allowed, f"A call ran {runs} times, and its result says {result.status!r}."
        totals[f"calls {result.status}"] += 1

    stored_replies, last_answered = {each.text for each in messages if each.role == "assistant"}, None
    for prompt, reply in requests:
        moved = last_answered and first_difference(last_answered, prompt)
        assert not moved, f"A prefix moved: {moved}"
        if reply in stored_replies:
            last_answered = prompt
        else:
            totals["requests sent again"] += 1


def check_store(url, directory, connection, names, model):
    effects, acknowledged = (Counter((directory / file).read_text().split()) for file in ("effects", "acknowledged"))
    stored, totals = Counter(), Counter(requests=model.count, acknowledged=acknowledged.total())
    with Store(url) as store:
        assert list(store) == sorted(f"ada/{name}" for name in names)
        for name in names:
            with contextlib.closing(store[f"ada/{name}"]) as journal:
                stored.update(map(hash_record, journal.open().records))
            with Session.resume(store[f"ada/{name}"], tool_filter=lambda *_: True, **connection) as session:
                check_conversation(name, session.messages, model.requests[name], effects, totals)
    assert not effects, "A call ran that no journal has."
    assert acknowledged <= stored, f"These events are lost: {acknowledged - stored}"
    return totals


def run_endurance_test(url, directory, conversations, kills, temporal_address=None):
    model, names = ScriptedModel(), [f"chat-{number}" for number in range(conversations)]
    with Simulator(respond=model) as sim:
        work = run_trial(temporal_address, url, directory, sim.connection, names, model, kills)
        asyncio.run(asyncio.wait_for(work, 180 + 10 * conversations))
        assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []
        return check_store(url, directory, sim.connection, names, model)


if __name__ == "__main__":
    for variable in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_"))
    ]:
        del os.environ[variable]
    kind, conversations, kills = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    server = {"temporal": run_temporal_server, "service": contextlib.nullcontext}[kind]
    with PostgresServer() as postgres, server() as address, tempfile.TemporaryDirectory() as scratch:
        totals = run_endurance_test(postgres.get_url(), Path(scratch), conversations, kills, address)
    print(json.dumps({"conversations": conversations, "kills": kills, **totals}))
