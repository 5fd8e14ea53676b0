"""A Hypothesis state machine that runs session operations in random order, and checks them against `oracle.py`.

Hypothesis chooses the operations and shrinks a failing sequence. It also chooses the seed for the random behaviour of
the simulated model and the tools. `python tests/machine.py 100000` runs that many operations.
"""

import asyncio
import contextlib
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from oracle import TOOL_NAMES, Oracle, format_version_marker, is_paused_turn_resumption, to_wire_name
from support import PNG, collect_streamed_texts

from harness import (
    AsyncSession,
    BackOff,
    ProviderError,
    RequestError,
    Session,
    StateError,
    StepLimitError,
    Tool,
)
from harness.simulator import Call, Fault, Reply, Simulator, first_difference

MODELS = [
    *(f"anthropic:claude-{name}" for name in ("opus-5", "sonnet-5", "fable-5-2", "haiku-4-5", "future-9")),
    *(f"openai:gpt-{name}" for name in ("6.2-sol", "5.6-sol", "5.4")),
    *(f"gemini:gemini-{name}" for name in ("4-hydrogen", "3.8-flash", "3.5-flash")),
    "openai-chat:gpt-5.2",
    "openai-chat:local-model",
    "kimi:kimi-k3",
    "baseten:deepseek-ai/DeepSeek-V4.1-Flash",
    "mistral:mistral-medium-latest",
]
STRATEGIES = {model: ("auto", *Session(model, api_key="dummy", platform="direct").strategies) for model in MODELS}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
INITIAL_TOOL_NAMES = TOOL_NAMES[:5]
PARALLEL_TOOL_NAMES = ("alpha", "beta")  # These run concurrently, so they have no side effects.

seeds = st.integers(0, 2**32)
tool_name_lists = st.lists(st.sampled_from(TOOL_NAMES), min_size=1, max_size=2, unique=True)


class SessionStateMachine(RuleBasedStateMachine):
    def __init__(self, simulator, models, counts):
        super().__init__()
        self.sim, self.models, self.counts = simulator, models, counts
        self.resources = contextlib.ExitStack()
        self.directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.runner = self.resources.enter_context(asyncio.Runner())
        self.session = None
        self.phases = []
        self.call_count = 0
        self.checked_entry_count = 0
        self.is_auxiliary = False
        self.is_cancelled = False
        self.last_prompt = None
        self.pending_announcement = None

    @initialize(data=st.data(), seed=seeds, offered=st.sets(st.sampled_from(INITIAL_TOOL_NAMES)))
    def create_session(self, data, seed, offered):
        self.random = random.Random(seed)
        self.model = data.draw(st.sampled_from(self.models))
        self.strategy = self.random.choice(["auto", self.random.choice(STRATEGIES[self.model])])
        self.session_class = self.random.choice([Session, AsyncSession])
        self.journal = self.directory / "journal.jsonl" if self.random.random() < 0.2 else None
        predeclare = self.random.random() < 0.2
        self.oracle = Oracle(self.sim.clock, offered, strategy=self.strategy, predeclare=predeclare)
        self.tools = {name: self.create_tool(name) for name in INITIAL_TOOL_NAMES}
        self.connection = {**self.sim.connection, "max_retries": 0}
        self.sim.reset()
        self.sim.respond = self.generate_response
        self.session = self.session_class(
            self.model,
            tools=self.tools.values(),
            offered=offered,
            system=self.random.choice([None, "Be brief. " * 700]),
            strategy=self.strategy,
            max_steps=6,
            predeclare=predeclare,
            journal=self.journal,
            clock=self.sim.clock,
            **self.connection,
        )

    def teardown(self):
        with self.resources:
            if self.session is not None:
                self.exit_all_phases()
                self.resolve_result(self.session.close())

    def resolve_result(self, outcome):
        return self.runner.run(outcome) if asyncio.iscoroutine(outcome) else outcome

    # Tools with random side effects

    def create_tool(self, name):
        version = self.oracle.versions[name]

        def handler(n):
            self.counts["tool runs"] += 1
            self.oracle.check_execution(name, version, n)
            self.oracle.check_condition(not self.is_cancelled, "a call started after cancel()")
            return f"result {n}" if name in PARALLEL_TOOL_NAMES else self.run_random_tool_action(name)

        padding = " and so on" * (600 if name == "gamma" else 1)
        return Tool(
            name, format_version_marker(name, version) + padding, SCHEMA, handler, parallel=name in PARALLEL_TOOL_NAMES
        )

    def run_random_tool_action(self, name):
        other_name = self.random.choice(TOOL_NAMES)
        action_weights = {
            (lambda: None): 37,
            (lambda: self.offer_tools([other_name])): 9,
            (lambda: self.retract_tools([other_name], for_good=False)): 9,
            (lambda: self.start_cooldown(other_name)): 9,
            (lambda: self.redefine_tool(other_name)): 9,
            (lambda: self.add_text(self.random.choice(["instruct", "remind", "say"]))): 9,
            (lambda: self.switch_model(self.random.choice(MODELS))): 3,
            (lambda: self.session_class is Session and self.run_sub_agent(self.random.choice(["fork", "child"]))): 3,
            (lambda: int("broken")): 5,
            (lambda: self.raise_back_off(name)): 3,
            self.interrupt_run: 4,
            self.cancel_run: 4,
        }
        self.random.choices(list(action_weights), list(action_weights.values()))[0]()
        return self.random.choice(["done", "", None, {"a": 1}, ["see", PNG], "long " * 900])

    def raise_back_off(self, name):
        self.oracle.start_cooldown(name, 20)
        raise BackOff(seconds=20)

    def cancel_run(self):
        self.counts["cancellations"] += 1
        self.session.cancel()
        self.is_cancelled = self.session.is_running

    def interrupt_run(self):
        self.counts["interruptions"] += 1
        raise KeyboardInterrupt if self.session_class is Session else asyncio.CancelledError

    # Random model responses

    def generate_response(self, prompt):
        self.oracle.check_withheld(prompt)
        if self.is_auxiliary:
            return Reply("A summary.")
        self.commit_announcement()
        self.oracle.check_request(prompt)
        if not is_paused_turn_resumption(prompt):
            self.pending_announcement = (self.oracle.offered, self.count_turns())
        if self.random.random() < 0.08:
            kind = self.random.choice(["status", "status", "cut", "error_event", "malformed", "drop"])
            return Fault(self.random.choice([429, 500, 503]), kind=kind)
        return self.generate_reply(prompt)

    def count_turns(self):
        return sum(entry.purpose == "turn" for entry in self.session.requests)

    def commit_announcement(self):
        """Count the last request's tools as announced, if its reply was committed to the history."""
        if self.pending_announcement:
            (offered, previous_turn_count), self.pending_announcement = self.pending_announcement, None
            if self.count_turns() > previous_turn_count:
                self.oracle.announced = offered

    def generate_reply(self, prompt):
        sample, thinking = self.random.random(), self.random.choice([None, "Hmm."])
        if sample < 0.3:
            return Reply("An answer.", thinking=thinking)
        if sample < 0.4:
            stops = ["refusal", "length", None, "pause" if prompt.api in ("anthropic", "gemini") else None]
            return Reply(self.random.choice(["", "Partly"]), thinking=thinking, stop=self.random.choice(stops))

        call_numbers = range(self.call_count, self.call_count + self.random.choice([1, 1, 2, 3]))
        self.call_count = call_numbers.stop
        weighted_names = [*sorted(self.oracle.offered)] * 4
        names = [to_wire_name(self.random.choice([*weighted_names, *TOOL_NAMES, "invented"])) for _ in call_numbers]
        is_truncated = sample > 0.96
        if not is_truncated:
            self.oracle.check_reply(prompt, call_numbers, names)
        calls = [self.generate_call(name, number) for name, number in zip(names, call_numbers, strict=True)]
        text = self.random.choice(["", f"Reply {call_numbers.start}."])
        return Reply(text, calls, thinking, stop="length" if is_truncated else None)

    def generate_call(self, name, number):
        arguments = self.random.choices([{"n": number}, {"n": "x"}, '{"n": '], [20, 1, 1])[0]
        if self.strategy == "dispatch" and self.random.random() < 0.7:
            return Call("call_tool", {"name": name, "arguments": arguments})
        return Call(name, arguments)

    # Rules

    def select_known_names(self, names):
        return [name for name in names if name in self.tools]

    @rule(names=tool_name_lists)
    def offer_tools(self, names):
        for name in names:
            self.tools.setdefault(name, self.create_tool(name))
        self.oracle.offer_tools(names)
        self.session.offer(self.tools[name] for name in names)

    @rule(name=st.sampled_from(TOOL_NAMES))
    def redefine_tool(self, name):
        self.oracle.versions[name] += 1
        self.tools[name] = self.create_tool(name)
        self.offer_tools([name])

    @rule(names=tool_name_lists | st.just(TOOL_NAMES), for_good=st.booleans())
    def retract_tools(self, names, for_good):
        self.oracle.retract_tools(names)
        self.session.retract(self.select_known_names(names), for_good=for_good)

    @rule(name=st.sampled_from(TOOL_NAMES))
    def start_cooldown(self, name):
        if name in self.tools:
            self.oracle.start_cooldown(name, 30)
            self.session.retract(name, seconds=30)

    @rule(names=tool_name_lists, should_exit=st.booleans())
    def toggle_phase(self, names, should_exit):
        if should_exit and self.phases:
            self.exit_phase()
            return
        self.oracle.scopes.append(set(self.select_known_names(names)))
        self.phases.append(self.session.phase(self.select_known_names(names)))
        self.phases[-1].__enter__()

    def exit_phase(self):
        self.phases.pop().__exit__(None, None, None)
        self.oracle.scopes.pop()

    def exit_all_phases(self):
        while self.phases:
            self.exit_phase()

    @rule(method_name=st.sampled_from(["instruct", "remind", "say"]))
    def add_text(self, method_name):
        getattr(self.session, method_name)("Mind the gap.")

    @rule(seconds=st.sampled_from([10, 40, 400, 4000]), effort=st.sampled_from([None, None, None, "low", "high"]))
    def advance_clock_and_set_effort(self, seconds, effort):
        self.sim.clock.advance(seconds)
        if effort:
            self.session.effort = effort

    @rule(model=st.sampled_from(MODELS))
    def switch_model(self, model):
        if self.strategy in STRATEGIES[model]:
            self.counts["switches"] += 1
            self.model = model
            self.session.switch(model, **self.connection)

    @rule()
    def resume_session(self):
        self.exit_all_phases()
        text, messages = self.session.dumps(), self.session.messages
        self.resolve_result(self.session.close())
        options = {"tools": list(self.tools.values()), "model": self.model, "clock": self.sim.clock, **self.connection}
        self.session = (
            self.session_class.resume(self.journal, **options)
            if self.journal
            else self.session_class.loads(text, **options)
        )
        if self.random.random() < 0.5:  # Reading `messages` forces a full replay, so half of the runs skip it.
            self.oracle.check_condition(self.session.messages == messages, "the messages changed in storage")
            old_ids, new_ids = ([message.id for message in items] for items in (messages, self.session.messages))
            self.oracle.check_condition(new_ids == old_ids, "the message ids changed in storage")

    @rule(keep=st.integers(0, 2))
    def compact_history(self, keep):
        with self.mark_requests_auxiliary():
            self.resolve_result(self.session.compact(keep=keep))

    @rule(removed_count=st.integers(1, 8))
    def rewind_history(self, removed_count):
        before = self.session.messages
        index = max(len(before) - removed_count, 0)
        self.session.rewind(index)
        texts = [
            [message.text for message in messages_snapshot[:index]]
            for messages_snapshot in (before, self.session.messages)
        ]
        if all(message.text or message.calls for message in before):  # A rebuilt history has no empty message.
            self.oracle.check_condition(
                set(texts[0]) <= {"", *texts[1]} or len(texts[1]) < index, "a rewind lost a message"
            )
        self.oracle.announced, self.pending_announcement, self.last_prompt = {}, None, None

    @rule(method_name=st.sampled_from(["fork", "child"]))
    def run_sub_agent(self, method_name):
        self.counts["sub-agents"] += 1
        child_tools = sorted(self.oracle.offered)[::2]
        with self.mark_requests_auxiliary():
            child = getattr(self.session, method_name)(child_tools)
            self.oracle.check_condition(
                self.resolve_result(child.run("A side task.")).text == "A summary.", "a sub-agent failed"
            )
            child.retract(child_tools)

    @contextlib.contextmanager
    def mark_requests_auxiliary(self):
        self.is_auxiliary = True
        try:
            yield
        finally:
            self.is_auxiliary = False

    @rule(prompt=st.sampled_from(["Go.", ("Look.", PNG)]))
    def run_prompt(self, prompt):
        self.run_with_expected_errors(lambda: self.session.run(prompt))

    @rule(prompts=st.lists(st.sampled_from(["Go.", None]), min_size=1, max_size=3))
    def run_or_resume_prompts(self, prompts):
        for prompt in prompts:
            self.run_with_expected_errors(lambda: self.session.run(prompt))  # noqa: B023
            self.check_requests()

    @rule(event_count=st.integers(0, 16) | st.just(1000))
    def stream_prompt(self, event_count):
        self.run_with_expected_errors(lambda: self.read_stream(self.session.stream("Go."), event_count))

    @rule(event_count=st.integers(0, 16))
    def cancel_stream(self, event_count):
        self.run_with_expected_errors(lambda: self.read_and_cancel_stream(event_count))

    @rule()
    def cancel_without_run(self):
        self.session.cancel()

    def read_and_cancel_stream(self, event_count):
        """Call `cancel()` after `event_count` events, and check that the history has the text that was streamed."""
        events = []

        def handle_event(event):
            events.append(event)
            if len(events) > event_count:
                self.cancel_run()

        async def read_events():
            async for event in self.session.stream("Go."):
                handle_event(event)

        if self.session_class is AsyncSession:
            self.resolve_result(read_events())
        else:
            for event in self.session.stream("Go."):
                handle_event(event)
        texts = {message.id: message.text for message in self.session.messages}
        for message in self.session.messages:
            if message.role == "assistant" and message.status == "interrupted" and not message.calls:
                self.oracle.cancelled_text += message.text
        for message_id, text in collect_streamed_texts(events).items():
            self.oracle.check_condition(text in texts.get(message_id, ""), "streamed text is not in the history")

    def run_with_expected_errors(self, operation):
        try:
            self.resolve_result(operation())
        except RequestError:
            raise
        except StateError as error:
            assert "no stopped run" in str(error)
        except (ProviderError, StepLimitError, KeyboardInterrupt, asyncio.CancelledError):
            self.counts["failed runs"] += 1
        self.is_cancelled = False
        self.commit_announcement()

    def read_stream(self, stream, count):
        async def read_events():
            remaining_count = count
            async for _ in stream:
                if (remaining_count := remaining_count - 1) < 0:
                    break

        if self.session_class is AsyncSession:
            return read_events()
        for number, _ in enumerate(stream):
            if number == count:
                break
        return None

    # Invariants, checked after each rule

    @invariant()
    def check_guarantees(self):
        self.counts["operations"] += 1
        self.check_requests()
        self.oracle.check_condition(
            self.session.offered == set(self.oracle.offered), f"offered is {self.session.offered}"
        )
        assert not self.oracle.violations, f"{self.oracle.violations}\n{self.session.explain()[-1500:]}"

    def check_requests(self):
        exchanges, self.sim.exchanges[:] = list(self.sim.exchanges), []
        if not exchanges:
            return
        entries = self.session.requests[self.checked_entry_count :]
        self.checked_entry_count += len(entries)
        self.counts["requests"] += len(exchanges)
        self.oracle.check_condition(
            len(entries) == len(exchanges), "6: session.requests does not have one entry per request"
        )
        for exchange, entry in zip(exchanges, entries, strict=False):
            self.oracle.check_condition(not exchange.refused, f"5: refused: {exchange.error}")
            self.check_usage(exchange, entry.bill)
            self.counts["discarded"] += entry.purpose == "discarded"
            if entry.purpose == "turn":
                self.check_prefix(exchange.prompt, entry)

    def check_usage(self, exchange, bill):
        if bill is None:
            self.oracle.check_condition(
                exchange.status != 200 or exchange.error, "6: an answered request is not billed"
            )
        elif not bill.estimated and bill.usage.input is not None:
            recorded_counts, simulated_counts = (
                (usage.input, usage.cache_read, usage.cache_write, usage.output)
                for usage in (bill.usage, exchange.usage)
            )
            self.oracle.check_condition(
                recorded_counts == simulated_counts, "6: the recorded usage differs from the simulator's"
            )

    def check_prefix(self, prompt, entry):
        if entry.rewrite:
            self.oracle.check_condition(entry.move.why, "4: a rewrite has no reason")
        elif self.last_prompt:
            difference = first_difference(self.last_prompt, prompt)
            self.oracle.check_condition(not difference, f"4: {difference}")
        self.last_prompt = prompt


def run_state_machine(simulator, models, *, examples, steps, random_seed=0, shrink=True):
    """Run the state machine, deterministically for a given `random_seed`, and return its operation counters."""
    counts = Counter()
    hypothesis_settings = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(
        seed(random_seed)(lambda: SessionStateMachine(simulator, models, counts)), settings=hypothesis_settings
    )
    return counts


if __name__ == "__main__":
    logging.getLogger("harness").setLevel(logging.ERROR)
    operation_count, total = int(sys.argv[1]), Counter()
    with Simulator() as simulator:
        for random_seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 1_000, sys.maxsize):
            total += run_state_machine(simulator, MODELS, examples=20, steps=80, random_seed=random_seed, shrink=False)
            if total["operations"] >= operation_count:
                break
    print(dict(total))
