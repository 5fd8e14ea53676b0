"""Client CPU through each interface and with each feature, at a usual size and at ten times that.

The model is a stub in another process, so the timings include the HTTP client and exclude the server. The
`features` part needs PostgreSQL on the PATH.
"""

import argparse
import asyncio
import contextlib
import gc
import itertools
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import anthropic
from common import ROOT
from interfaces_stub import build_response, run_stub_server
from interfaces_tools import (
    RESULT,
    CallHooks,
    EditHook,
    add_user_message,
    create_functions,
    create_tools,
    return_result_async,
    return_result_with_context,
    toggle_tool,
)

from harness import (
    AsyncSession,
    Conversation,
    Session,
    Skill,
    StepLimitError,
    Store,
    Tool,
    current_session,
    read_conversation,
)
from harness.simulator import Call, Simulator

sys.path.append(str(ROOT / "tests"))
from servers import PostgresServer

MODEL = "claude-opus-5"
SIZES = ((20, 40), (200, 400))  # Tools and steps.
PARTS = ("steps", "features", "start", "history", "concurrency")
SESSION_COUNT = 10


def measure_cpu_seconds(function):
    gc.collect()
    start = time.process_time()
    with contextlib.suppress(StepLimitError):
        function()
    return time.process_time() - start


def measure_sync_session(connection, steps, *, stream=False, **options):
    with Session(MODEL, max_steps=steps, **connection, **options) as session:
        return measure_cpu_seconds(lambda: list(session.stream("Go.")) if stream else session.run("Go."))


def measure_async_session(connection, steps, *, stream=False, **options):
    session = AsyncSession(MODEL, max_steps=steps, **connection, **options)

    async def run_session():
        async with session:
            if not stream:
                await session.run("Go.")
            async for _ in session.stream("Go."):
                pass

    return measure_cpu_seconds(lambda: asyncio.run(run_session()))


def measure_own_loop(steps, **options):
    conversation = Conversation(MODEL, **options)

    def run_loop():
        conversation.user("Go.")
        for step in range(steps):
            conversation.request()
            for call in conversation.receive(build_response(400 * step)):
                conversation.result(call, RESULT)

    return measure_cpu_seconds(run_loop)


def measure_external_tool(connection, count, steps):
    with Session(MODEL, tools=create_tools(count, None, external=True), **connection) as session:

        def run_steps():
            for step in range(steps):
                (call,) = session.run(None if step else "Go.").pending
                session.submit_result(call, RESULT)

        return measure_cpu_seconds(run_steps)


def measure_polled_session(connection, create_journal, poll_count, count, steps):
    journal = create_journal()

    def poll_conversation(**arguments):
        for _ in range(poll_count):
            read_conversation(journal)
        return RESULT

    return measure_sync_session(connection, steps, tools=create_tools(count, poll_conversation), journal=journal)


def measure_first_step(connection, tools, journal=None):
    """Return the CPU seconds to open a session, take one step and close it. With `journal`, the session is resumed."""
    open_session = partial(Session.resume, journal) if journal else partial(Session, MODEL, max_steps=1)

    def serve_requests():
        for _ in range(SESSION_COUNT):
            with open_session(tools=tools, **connection) as session, contextlib.suppress(StepLimitError):
                session.run("Go.")

    return measure_cpu_seconds(serve_requests) / SESSION_COUNT


def print_costs(title, interfaces, rounds):
    """Print the least CPU per step of each of `interfaces`, and its ratio to the first. The rounds are interleaved."""
    print(f"{title}, at", " and at ".join(f"{count} tools, {steps} steps" for count, steps in SIZES))
    samples = {name: [] for name in interfaces}
    for measure_interface in interfaces.values():
        measure_interface(2, 2)
    for _, (name, measure_interface) in itertools.product(range(rounds), interfaces.items()):
        samples[name].append([measure_interface(count, steps) / steps for count, steps in SIZES])
    baseline = None
    for name, attempts in samples.items():
        times = [min(size_samples) for size_samples in zip(*attempts, strict=True)]
        baseline = baseline or times
        cells = (f"{1000 * own:5.2f} ms {own / usual:4.1f}x" for own, usual in zip(times, baseline, strict=True))
        print(f"  {name:32}", *cells, sep="   ")


def print_feature_costs(directory, connection, rounds):
    sync, names = partial(measure_sync_session, connection), (f"polled-{index}" for index in itertools.count())
    interfaces = {
        "sync": lambda count, steps: sync(steps, tools=create_tools(count)),
        "tool_filter": lambda count, steps: sync(
            steps, tools=create_tools(count), context={"t1"}, tool_filter=lambda tool, denied: tool.name not in denied
        ),
        "an external tool": partial(measure_external_tool, connection),
    }
    with PostgresServer() as server:
        sqlite, postgres = Store(f"sqlite:///{directory}/polled.db"), Store(server.create_schema())
        journal_factories = {
            "file journal": lambda: directory / next(names),
            "SQLite": lambda: sqlite[next(names)],
            "PostgreSQL": lambda: postgres[next(names)],
        }
        for name, create_journal in journal_factories.items():
            interfaces[name] = partial(measure_polled_session, connection, create_journal, 0)
            interfaces[f"{name}, a poll at each step"] = partial(measure_polled_session, connection, create_journal, 1)
        print_costs("CPU per step with each feature", interfaces, rounds)


def print_start_costs(directory, connection, rounds):
    names = (f"resumed-{index}" for index in itertools.count())

    def measure_resumed_session(count, steps):
        tools, journal = create_tools(count), directory / next(names)
        measure_sync_session(connection, steps, tools=tools, journal=journal)
        Session.resume(journal, tools=tools, max_steps=1, **connection).close()
        return steps * measure_first_step(connection, tools, journal)

    def measure_new_session(tools, steps):
        measure_first_step(connection, tools)  # A service passes the same tools to each session.
        return steps * measure_first_step(connection, tools)

    interfaces = {
        "a step of an open session": lambda count, steps: measure_sync_session(
            connection, steps, tools=create_tools(count)
        ),
        "a new session": lambda count, steps: measure_new_session(create_tools(count), steps),
        "a new session, plain functions": lambda count, steps: measure_new_session(create_functions(count), steps),
        "a resumed session": measure_resumed_session,
    }
    print_costs("CPU to open a session and take one step", interfaces, rounds)


def print_step_costs(directory, connection, rounds):
    sync, asynchronous = partial(measure_sync_session, connection), partial(measure_async_session, connection)
    client = partial(anthropic.Anthropic, base_url=connection["base_url"], api_key=connection["api_key"])
    store, names = Store(f"sqlite:///{directory}/store.db"), map(str, itertools.count())
    skill = Skill("style", description="How to write.", instructions="Write plainly. " * 200)
    interfaces = {
        "sync": lambda count, steps: sync(steps, tools=create_tools(count)),
        "async": lambda count, steps: asynchronous(steps, tools=create_tools(count, return_result_async)),
        "async, a blocking tool": lambda count, steps: asynchronous(steps, tools=create_tools(count)),
        "stream": lambda count, steps: sync(steps, stream=True, tools=create_tools(count)),
        "async stream": lambda count, steps: asynchronous(
            steps, stream=True, tools=create_tools(count, return_result_async)
        ),
        "the user's own client": lambda count, steps: measure_sync_session(
            {"client": client(), "platform": "direct"}, steps, tools=create_tools(count)
        ),
        "own loop, without the SDK": lambda count, steps: measure_own_loop(steps, tools=create_tools(count)),
        "file journal": lambda count, steps: sync(steps, tools=create_tools(count), journal=directory / next(names)),
        "SQLite": lambda count, steps: sync(steps, tools=create_tools(count), journal=store[next(names)]),
        "async, SQLite": lambda count, steps: asynchronous(
            steps, tools=create_tools(count, return_result_async), journal=store[next(names)]
        ),
        "a tool change at each step": lambda count, steps: sync(steps, tools=create_tools(count, toggle_tool)),
        "say() at each step": lambda count, steps: sync(steps, tools=create_tools(count, add_user_message)),
        "context, a skill, a budget": lambda count, steps: sync(
            steps, tools=[*create_tools(count, return_result_with_context), skill], budget=10**6
        ),
        "approval by a rule": lambda count, steps: sync(steps, tools=create_tools(count, approval=lambda a: a != "x")),
        "hooks around calls": lambda count, steps: sync(steps, tools=create_tools(count), plugins=[CallHooks()]),
        "a hook that edits requests": lambda count, steps: sync(steps, tools=create_tools(count), plugins=[EditHook()]),
    }
    print_costs("CPU per step, against sync", interfaces, rounds)


def measure_history_operations(directory, connection, steps):
    """Return the CPU seconds of each operation on a complete history, and the bytes retained per step."""
    path, tools = directory / f"long-{steps}", create_tools(200, lambda **arguments: f"{time.time()} {RESULT}")
    tracemalloc.start()
    with Session(MODEL, tools=tools, max_steps=steps, journal=path, **connection) as session:
        measure_cpu_seconds(lambda: session.run("Go."))
        gc.collect()
        retained_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        text, messages, exported = session.dumps(), session.messages, session.export("openai-chat")
        operations = {
            "messages": lambda: session.messages,
            "export": lambda: session.export("openai"),
            "messages=": lambda: Conversation(MODEL, messages=messages),
            "messages=, a vendor's": lambda: Conversation(MODEL, messages=exported),
            "dumps": session.dumps,
            "loads": lambda: Session.loads(text, tools=tools, **connection),
            "fork": session.fork,
            "explain": session.explain,
            "rewind": lambda: session.rewind(-4),
        }
        seconds = {name: measure_cpu_seconds(operation) for name, operation in operations.items()}
    seconds["resume"] = measure_cpu_seconds(lambda: Session.resume(path, tools=tools, **connection).close())
    return seconds, retained_bytes / steps


def print_scaling(directory, connection):
    (usual, usual_bytes), (large, large_bytes) = (
        measure_history_operations(directory, connection, steps) for steps in (400, 4_000)
    )
    print("On a whole history of 400 steps, and of 4,000")
    for name in usual:
        print(f"  {name:28}{1000 * usual[name]:8.1f} ms {1000 * large[name]:8.1f} ms {large[name] / usual[name]:5.1f}x")
    print(f"  {'memory held per step':28}{usual_bytes / 1000:8.1f} kB {large_bytes / 1000:8.1f} kB")


async def run_concurrent_sessions(simulator, count=1_000):
    models = ("claude-opus-5", "gpt-6.2-sol", "gemini-4-hydrogen", "openai-chat:local-model")

    def respond_to_prompt(prompt):
        return ",".join(name for name in prompt.visible if name.startswith("own")) if prompt.results else Call("t0")

    async def check_isolation(number):
        async def offer_own_tool():
            current_session().offer(Tool(f"own_{number}"))

        async with AsyncSession(
            models[number % 4], tools=[Tool("t0", handler=offer_own_tool)], **simulator.connection
        ) as session:
            return (await session.run("Which?")).text == f"own_{number}"

    simulator.respond, start = respond_to_prompt, time.perf_counter()
    isolated_count = sum(await asyncio.gather(*map(check_isolation, range(count))))
    print(
        f"{count:,} concurrent sessions in {time.perf_counter() - start:.1f} s; "
        f"{isolated_count:,} saw only their own tools"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3, help="measure each step cost this often, and take the least")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, run_stub_server() as url:
        directory, connection = Path(scratch), {"base_url": url, "api_key": "dummy", "platform": "direct"}
        if "steps" in args.part:
            print_step_costs(directory, connection, args.rounds)
        if "features" in args.part:
            print_feature_costs(directory, connection, args.rounds)
        if "start" in args.part:
            print_start_costs(directory, connection, args.rounds)
        if "history" in args.part:
            print_scaling(directory, connection)
    if "concurrency" in args.part:
        with Simulator(keep=False) as simulator:
            asyncio.run(run_concurrent_sessions(simulator))


if __name__ == "__main__":
    main()
