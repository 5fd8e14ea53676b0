"""Conformance checks of a provider against the library's guarantees, for each strategy and each calling method."""

import asyncio
import json
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import AsyncSession, HarnessError, Session, TextDelta, Tool, Usage, current_session
from harness.simulator import Call, Reply, Simulator
from harness.testing.append_only import find_body_difference, is_deferred
from harness.testing.backend import Backend, Seen, SimulatedBackend

# The guarantees, numbered as in the strategies reference.
NEVER_RUN = "1. Not offered, never run"
CALLABLE = "2. Offered, callable at the next request"
UNSEEN = "3. Withheld, unseen"
APPEND_ONLY = "4. Append-only"
SENDABLE = "5. Always sendable"
HONEST = "6. Honest figures"
NO_WORSE = "7. No worse than a resend"

# The argument of each scripted call is a unique number. The calls with these numbers have a side effect.
_TOOL_CHANGE_CALL = 2
_INTERRUPTED_CALL = 7
# Matches a tool change notice in a serialized request, from its label to the end of the JSON string.
_NOTICE_PATTERN = re.compile(r'\[Tool change\](?:\\.|[^"])*')


def check_provider(model: str, backend: Backend | Simulator, **options: Any) -> None:
    """Run scripted conversations through a provider, and assert that it meets the library's guarantees.

    Args:
        model: The model id, with the provider's prefix if it needs one.
        backend: The simulator, or a stub of the vendor's API.
        **options: Additional `Session` arguments, such as `plugins`.

    Raises:
        AssertionError: A guarantee is violated. The message lists each violation in the first failing scenario.
    """
    __tracebackhide__ = True
    if isinstance(backend, Simulator):
        backend = SimulatedBackend(backend)
    with Session(model, **backend.connection, **options) as session:
        strategies = ("auto", *session.strategies)

    for strategy in strategies:
        scenario = _ConformanceScenario(model, backend, {**options, "strategy": strategy})
        _assert_no_violations(f"{model} under {strategy}", _check_full_conversation(scenario))
    scenario = _ConformanceScenario(model, backend, {**options, "strategy": "auto"})
    _assert_no_violations(f"{model} under auto", _check_retraction_enforcement(scenario))
    for method_name, run_turn in _TURN_RUNNERS.items():
        scenario = _ConformanceScenario(model, backend, options)
        _assert_no_violations(f"{model} through {method_name}", _check_single_turn(scenario, run_turn))


def _assert_no_violations(heading: str, violations: Iterable[str]) -> None:
    __tracebackhide__ = True
    try:
        messages = list(dict.fromkeys(violations))
    except HarnessError as error:
        raise AssertionError(f"{heading}:\n{SENDABLE}: {error}") from error
    if messages:
        raise AssertionError("\n".join([f"{heading}:", *messages]))


class _ConformanceScenario:
    """The state of one scripted conversation: its session arguments, executed calls and recorded requests."""

    def __init__(self, model: str, backend: Backend, options: Mapping[str, Any]) -> None:
        self.backend = backend
        self.executed_calls: list[int] = []
        self._first_request_index = len(backend.seen)
        self.session_arguments: dict[str, Any] = {
            "model": model,
            "tools": [self._create_tool(name) for name in ("base", "early", "unused", "late", "secret")],
            "offered": ["base", "early", "unused"],
            "system": "system-prompt",
            **backend.connection,
            **options,
        }

    def _create_tool(self, name: str) -> Tool:
        parameter = f"{name}_number"
        schema = {"type": "object", "properties": {parameter: {"type": "integer"}}, "required": [parameter]}

        def handle_call(**arguments: int) -> str:
            number = arguments[parameter]
            self.executed_calls.append(number)
            if number == _TOOL_CHANGE_CALL:
                current_session().offer("late")
                current_session().retract("early", "unused")
            if number == _INTERRUPTED_CALL:
                raise KeyboardInterrupt
            return f"result-{number}"

        return Tool(name, f"definition-of-{name}", schema, handle_call)

    def build_reply(self, *calls: tuple[str, int | str], stop: str | None = None) -> Reply:
        """Return a reply with one call for each pair of a tool name and a call number."""
        scripted = [
            Call(name, {f"{name}_number": number}, f"call_{self._first_request_index}_{number}")
            for name, number in calls
        ]
        return Reply(calls=scripted, stop=stop)

    @property
    def requests(self) -> Sequence[Seen]:
        """The requests of this conversation."""
        return self.backend.seen[self._first_request_index :]

    def check_calls(self, expected: list[int]) -> Iterator[str]:
        """Yield a violation if the executed call numbers differ from `expected`."""
        if self.executed_calls != expected:
            yield f"{NEVER_RUN}: the executed call numbers were {self.executed_calls}, expected {expected}"

    def check_usage(self, counted: Usage) -> Iterator[str]:
        """Yield a violation if the session's usage `counted` differs from the backend's total."""
        reported = sum((request.usage for request in self.requests), Usage())
        if counted != reported:
            yield f"{HONEST}: the session counted {counted}, but the backend reported {reported}"


def _check_full_conversation(scenario: _ConformanceScenario) -> Iterator[str]:
    """Run three turns with calls to unoffered tools, a mid-loop tool change, a truncated reply and an interrupt."""
    scenario.backend.script(
        scenario.build_reply(("secret", 1), ("early", _TOOL_CHANGE_CALL), ("early", 3), ("late", 0)),
        scenario.build_reply(("late", 4), ("base", "not-a-number"), ("base", 5)),
        scenario.build_reply(("base", 6), stop="length"),
        Reply("first-answer"),
        scenario.build_reply(("base", _INTERRUPTED_CALL), ("base", 8)),
        Reply("last-answer"),
    )
    with Session(**scenario.session_arguments) as session:
        answers = [session.run("first-prompt").text]
        try:
            session.run("second-prompt")
        except KeyboardInterrupt:
            session.retract("base", "late")
        answers.append(session.run("third-prompt").text)

    yield from scenario.check_calls([_TOOL_CHANGE_CALL, 4, 5, _INTERRUPTED_CALL])
    texts = [json.dumps(request.body) for request in scenario.requests]
    if answers != ["first-answer", "last-answer"] or len(texts) != 6:
        yield f"{SENDABLE}: expected 6 requests and the 2 scripted answers, got {len(texts)} and {answers}"
        return
    yield from _check_tool_change(before=texts[0], after=texts[1])
    yield from _check_prefixes(scenario.requests, [entry.rewrite for entry in session.requests])
    yield from _check_history(texts)
    yield from _check_arguments(texts[2], late=4, base=5)
    yield from scenario.check_usage(session.usage)


def _check_tool_change(before: str, after: str) -> Iterator[str]:
    """Check the serialized requests `before` and `after` the change that offers `late` and retracts `unused`."""
    if "definition-of-early" not in before or "definition-of-late" not in after:
        yield f"{CALLABLE}: an offered tool's definition was not sent"
    for name, request in (("early", before), ("late", after)):
        # The name of a parameter is followed by its type in a definition, and by a number in a call.
        if not re.search(rf"{name}_number(?!\W+\d).{{0,80}}int", request, re.IGNORECASE):
            yield f"{CALLABLE}: an offered tool's parameters were not sent"
    has_notice = any("unused" in notice for notice in _NOTICE_PATTERN.findall(after))
    if not has_notice and not _has_removal_item("unused", after):
        yield f"{CALLABLE}: the model was not told of the retraction of 'unused' by a notice or a removal item"


def _has_removal_item(name: str, request: str) -> bool:
    """Return whether `request` has a vendor-specific item, such as `tool_removal`, that removes the tool `name`."""
    return re.search(rf"remov[^\]]*{name}", _NOTICE_PATTERN.sub("", request), re.IGNORECASE) is not None


def _check_history(texts: Sequence[str]) -> Iterator[str]:
    expected = {
        2: ("system-prompt", "first-prompt", "result-2"),
        3: ("result-4", "result-5"),
        6: ("first-answer", "second-prompt", "third-prompt"),
    }
    for number, phrases in expected.items():
        for phrase in phrases:
            if phrase not in texts[number - 1]:
                yield f"{SENDABLE}: request {number} does not contain {phrase!r}"


def _check_arguments(request: str, **numbers: int) -> Iterator[str]:
    """Check that `request` replays earlier calls. `numbers` maps each tool name to the argument of its call."""
    if not all(re.search(rf"{name}_number\W+{number}\b", request) for name, number in numbers.items()):
        yield f"{SENDABLE}: an earlier call was replayed without its arguments"


def _check_prefixes(requests: Sequence[Seen], rewrites: Sequence[bool]) -> Iterator[str]:
    for index, request in enumerate(requests):
        if "definition-of-secret" in _serialize_visible_body(request):
            yield f"{UNSEEN}: a withheld tool's definition was sent"
        if index == 0 or rewrites[index]:
            continue
        if difference := find_body_difference(requests[index - 1].body, request.body):
            yield f"{APPEND_ONLY}: request {index + 1} changed {difference}"


def _check_retraction_enforcement(scenario: _ConformanceScenario) -> Iterator[str]:
    """Script a call to a retracted tool. If only a notice retracted it, the request must be retried without it."""
    violating_reply = scenario.build_reply(("early", 20), ("base", 21))
    scenario.backend.script(Reply("first-answer"), violating_reply, Reply("last-answer"))
    with Session(**scenario.session_arguments) as session:
        session.run("first-prompt")
        session.retract("early")
        answer = session.run("second-prompt").text

    texts = [_serialize_visible_body(request) for request in scenario.requests]
    if answer != "last-answer" or len(texts) != 3:
        yield f"{SENDABLE}: expected 3 requests and the answer 'last-answer', got {len(texts)} and {answer!r}"
        return
    first, second, third = texts
    if any(entry.purpose == "discarded" for entry in session.requests):
        yield from scenario.check_calls([])
        if not _is_removal_enforced("early", first, third):
            yield f"{NO_WORSE}: the retry after a discarded reply still retracts the tool only by a notice"
        if any(str(call.id) in third for call in violating_reply.calls):
            yield f"{NO_WORSE}: a discarded reply was replayed in the next request"
    else:
        yield from scenario.check_calls([21])
        if not _is_removal_enforced("early", first, second):
            yield f"{NO_WORSE}: the capabilities claim a removal or an allow-list, but the request contains neither"
    yield from scenario.check_usage(session.usage)


def _is_removal_enforced(name: str, first: str, request: str) -> bool:
    """Return whether `request` omits the tool `name`, has a removal item for it, or has an allow-list."""
    if f"definition-of-{name}" not in request or _has_removal_item(name, request):
        return True
    # The tool `unused` is never called, so outside notices only an allow-list adds an occurrence of its name.
    return _NOTICE_PATTERN.sub("", request).count("unused") > first.count("unused")


def _serialize_visible_body(request: Seen) -> str:
    """Return the body of `request` as JSON text, without deferred tools."""
    loaded = [tool for tool in request.body.get("tools", ()) if not is_deferred(tool)]
    return json.dumps({**request.body, "tools": loaded})


_TurnRunner = Callable[[Mapping[str, Any]], tuple[str, Usage]]
"""Runs one turn in a new session with the given arguments. Returns the response text and the session's usage."""


def _check_single_turn(scenario: _ConformanceScenario, run_turn: _TurnRunner) -> Iterator[str]:
    """Run one turn with two calls through `run_turn`, to exercise the provider's streaming and async methods."""
    scenario.backend.script(scenario.build_reply(("base", 10), ("early", 11)), Reply("the-whole-answer"))
    answer, usage = run_turn(scenario.session_arguments)
    scenario.executed_calls.sort()  # An async session may run calls concurrently.
    yield from scenario.check_calls([10, 11])
    for request in scenario.requests[1:]:
        yield from _check_arguments(json.dumps(request.body), base=10, early=11)
    if answer != "the-whole-answer":
        yield f"{SENDABLE}: expected the answer 'the-whole-answer', got {answer!r}"
    yield from scenario.check_usage(usage)


def _run_stream(arguments: Mapping[str, Any]) -> tuple[str, Usage]:
    with Session(**arguments) as session:
        chunks = [event.text for event in session.stream("prompt") if isinstance(event, TextDelta)]
    return "".join(chunks), session.usage


async def _run_async(arguments: Mapping[str, Any]) -> tuple[str, Usage]:
    async with AsyncSession(**arguments) as session:
        result = await session.run("prompt")
    return result.text, session.usage


async def _run_async_stream(arguments: Mapping[str, Any]) -> tuple[str, Usage]:
    async with AsyncSession(**arguments) as session:
        chunks = [event.text async for event in session.stream("prompt") if isinstance(event, TextDelta)]
    return "".join(chunks), session.usage


def _run_in_new_loop(turn: Coroutine[Any, Any, tuple[str, Usage]]) -> tuple[str, Usage]:
    """Run `turn` on another thread, because the caller may be an async test with a running event loop."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, turn).result()


_TURN_RUNNERS: Mapping[str, _TurnRunner] = {
    "Session.stream": _run_stream,
    "AsyncSession.run": lambda arguments: _run_in_new_loop(_run_async(arguments)),
    "AsyncSession.stream": lambda arguments: _run_in_new_loop(_run_async_stream(arguments)),
}
