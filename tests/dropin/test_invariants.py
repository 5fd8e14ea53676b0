"""Under random client actions, the drop-in's invariants hold for every request, streamed or not.

1. The model sees all that the client sent, and no system text or message that the client has removed.
2. Every listed tool is callable, and the client gets no call to another.
3. No conversation is shown another's tools or text.
4. The cost is at most that without the drop-in, plus 2% and the surcharge on two cache writes that are not yet read.
   Reasoning that the vendor would accept is kept.
5. Requests succeed after a restart or a store outage, and the vendor stores exactly the system text in `input`.
6. An unsupported request is sent unchanged, and the summary gives the reason.

Set HARNESS_SEEDS to try more than one seed for each API.
"""

import copy
import itertools
import json
import os
import random
import re
import sqlite3
from contextlib import closing

import httpx2
import pytest
from agents import AGENTS, KEY, Chat, Responses, build_tool_spec
from dropin.helpers import (
    BREAKPOINT,
    count_reasoning,
)

from harness.dropin import shared_values
from harness.simulator import Call, Fault, Reply, Simulator

SHARED_TOOLS = ["read", "edit", "list", "search"]
STEP_COUNT = 40
MAX_USERS = 4
MAX_UNREAD_SURCHARGE = 0.55  # Two writes, each a quarter of a prompt with its notices: to detect a loss, and to resume.
EFFORT_FIELDS = {"Claude": "output_config", "Responses": "reasoning"}
FAULTS = [Fault(429), Fault(503), Fault(kind="drop"), Fault(kind="cut"), Fault(kind="error_event")]
STALE_REASONING = "bound to a different conversation"
UNSUPPORTED_FIELDS = {"messages": {"fallbacks": [1], "models": ["a"]}, "input": {"background": True}}
UNSUPPORTED_FIELDS["contents"] = {"cachedContent": "cachedContents/a"}


def find_labels(value):
    """System prompts, users' messages and results have labels, by which they are found in a request."""
    return re.findall(r"(?:system|mode|clock|message|reminder)_\w+_label|Done\.|Cut\.", json.dumps(value))


def find_system_labels(prompt):
    """Only the clock may lose system authority."""
    labels = find_labels([block.text for block in prompt.blocks if block.kind == "system"])
    return sorted(label for label in labels if not label.startswith("clock"))


def count_reasoning_tokens(prompt):
    return sum(block.tokens for block in prompt.blocks if block.kind == "reasoning")


def find_effort(body):
    """Return the effort in effect at the end of the history."""
    objects = [body, *body.get("messages", ()), *body.get("input", ())]
    options = [candidate.get("output_config") or candidate.get("reasoning") or {} for candidate in objects]
    return next((option["effort"] for option in reversed(options) if "effort" in option), None)


def compute_cost(usage):
    """The prompt's cost in plain input tokens."""
    return usage.input + 0.1 * usage.cache_read + 1.25 * usage.cache_write + 0.75 * usage.long_write


class ChainedResponses(Responses):
    """Continues by id from the last response, unless its history has changed since."""

    stored_history, response_id = None, None

    def send_request(self, history, tools, stream):
        self.full_input, options = history, {}
        if self.stored_history and history[: len(self.stored_history)] == self.stored_history:
            history, options = history[len(self.stored_history) :], {"previous_response_id": self.response_id}
        entries = [{"type": "function", "strict": False, **tool} for tool in tools]
        reply = self.sdk.responses.create(
            model=self.model, instructions=self.system, input=history, tools=entries, stream=stream, **options
        )
        reply = list(reply)[-1].response if stream else reply
        items = [item.to_dict() for item in reply.output]
        self.stored_history, self.response_id = copy.deepcopy([*self.full_input, *items]), reply.id
        return items, [(item["call_id"], item["name"]) for item in items if item["type"] == "function_call"]


CLIENTS = {
    **AGENTS,
    "chained-gpt": (ChainedResponses, "gpt-6.2-sol"),
    "llama-cpp": (Chat, "granite"),
    "ollama": (Chat, "granite"),
}


class User:
    """One conversation. `private_tools` has the tools that it has listed and that no other user may be shown."""

    def __init__(self, agent, private_tools=(), tools=("read",)):
        self.agent, self.private_tools, self.tools = (
            agent,
            set(private_tools),
            [build_tool_spec(name) for name in tools],
        )
        self.turn_indexes = []
        """The length of the history before each of the user's messages."""
        self.is_in_tool_loop = False
        self.system_version, self.mode, self.effort = 0, "start", None
        self.private_labels = set()
        """The labels in its system prompts, which no other user's request may contain."""


class ClientSimulation:
    def __init__(self, sim, baseline, create_dropin_client, store_path, kind, seed):
        """`baseline` is a second simulator, which is sent each request as the client made it."""
        self.sim, self.baseline, self.create_dropin_client, self.random = (
            sim,
            baseline,
            create_dropin_client,
            random.Random(seed),
        )
        self.direct_client = httpx2.Client(verify=False)
        self.store_path, self.store_url = store_path, None
        sim.chat_server = baseline.chat_server = kind if kind in ("llama-cpp", "ollama") else None
        self.start_dropin()
        self.numbers = itertools.count(1)
        self.cost = self.baseline_cost = self.largest_prompt = self.restart_count = 0
        self.kind = kind
        self.users = []
        self.private_tools = set()
        self.private_labels = set()
        self.response_count = 0
        self.has_clock, self.has_reminders, self.has_breakpoint = (self.random.random() < 0.5 for _ in range(3))
        self.example = []
        sim.respond = self.generate_reply
        self.create_example()
        self.start_conversation()

    def start_dropin(self):
        self.client = self.create_dropin_client(store=self.store_url, platform=self.sim.chat_server or "direct")
        send = self.client.send

        def capture_request(request, **options):
            self.request = request
            return send(request, **options)

        self.client.send = capture_request

    def generate_reply(self, prompt):
        """The model ignores every notice. Unless it is streaming, it also ignores 20% of allow-lists."""
        names = prompt.visible if self.may_ignore_allow_list and self.random.random() < 0.2 else prompt.callable
        thinking = self.random.choice([0, 30])
        if not names or self.random.random() < 0.3:
            return Reply("Fine.", thinking_tokens=thinking)
        chosen = self.random.choices(sorted(names), k=self.random.choice([1, 1, 2]))
        return Reply(calls=[Call(name) for name in chosen], thinking_tokens=thinking)

    # Client actions

    def start_conversation(self):
        """Every user has the same key, system prompt and first message."""
        agent_class, model = CLIENTS[self.kind]
        options = {"store": self.random.random() < 0.5} if agent_class.__name__ == "Responses" else {}
        if self.has_breakpoint and agent_class.__name__ == "Claude":
            options["cache_control"] = BREAKPOINT
        user = User(agent_class(model, self.sim.url, self.client, **options))
        if self.example and self.random.random() < 0.5:
            user.agent.history = copy.deepcopy(self.example)
        self.add_user(user)

    def create_example(self):
        """Records a few-shot example with call ids that the drop-in never saw in a response."""
        agent_class, model = CLIENTS[self.kind]
        agent = agent_class(model, self.sim.url, self.direct_client)
        self.sim.script(Reply(calls=[Call("read")], thinking_tokens=0), Reply("Fine.", thinking_tokens=0))
        agent.run_step(["read"], "An example.")
        agent.run_step(["read"])
        self.example = agent.history

    def add_user(self, user):
        self.change_tools(user)
        self.users = [*self.users[1 - MAX_USERS :], user]

    def fork_conversation(self, user):
        branch = copy.deepcopy(user, {id(user.agent): user.agent.fork()})
        self.add_user(branch)

    def rewind_history(self, user):
        if user.turn_indexes:
            turn = self.random.randrange(len(user.turn_indexes))
            del user.agent.history[user.turn_indexes[turn] :], user.turn_indexes[turn:]
            user.is_in_tool_loop = False

    def edit_history(self, user):
        """Shortens an old result, as frameworks do to save tokens."""
        history = user.agent.history
        if indexes := [index for index, item in enumerate(history) if "Done." in repr(item)]:
            index = self.random.choice(indexes)
            history[index] = json.loads(json.dumps(history[index]).replace("Done.", "Cut."))

    def drop_oldest_turn(self, user):
        if len(user.turn_indexes) > 1:
            start, end = user.turn_indexes[:2]
            del user.agent.history[start:end]
            user.turn_indexes = [index - (end - start) for index in user.turn_indexes[1:]]

    def toggle_store_outage(self, user):
        with closing(sqlite3.connect(self.store_path)) as connection:
            for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                new_name = name.removesuffix("_offline") if name.endswith("_offline") else f"{name}_offline"
                connection.execute(f"ALTER TABLE {name} RENAME TO {new_name}")

    def restart_dropin(self, user):
        self.store_url = self.random.choice([None, f"sqlite:///{self.store_path}"])
        self.start_dropin()
        self.restart_count += 1
        for other_user in self.users:
            other_user.agent.connect(self.sim.url, self.client, KEY)

    def advance_clock(self, user):
        seconds = self.random.choice([100, 400, 4000])
        self.sim.clock.advance(seconds)
        self.baseline.clock.advance(seconds)

    def change_system(self, user):
        user.system_version = next(self.numbers)

    def change_mode(self, user):
        user.mode = "".join(self.random.choices("abcdefgh", k=8))
        user.private_labels.add(f"mode_{user.mode}_label")
        self.private_labels |= user.private_labels

    def change_effort(self, user):
        user.effort = self.random.choice([None, "low", "high"])

    def send_unsupported_request(self, user):
        """Repeats the last request with a field that the drop-in does not support."""
        if not self.response_count:
            return
        body = json.loads(self.request.content)
        body |= next(fields for history, fields in UNSUPPORTED_FIELDS.items() if history in body)
        optimizer = self.client.mender
        count_before, content = optimizer.tally.passthrough_reasons.total(), json.dumps(body).encode()
        relay = optimizer.create_relay("POST", str(self.request.url), self.request.headers, content)
        relay.process_response(400, b"{}")
        assert relay.body == content
        assert optimizer.tally.passthrough_reasons.total() == count_before + 1
        assert f"passed unchanged: {relay.passthrough_reason}" in optimizer.tally.summary()

    def change_tools(self, user):
        private_name = f"private_{len(self.private_tools)}_tool"
        self.private_tools.add(private_name)
        user.private_tools.add(private_name)
        names = self.random.sample([*SHARED_TOOLS, *sorted(user.private_tools)], self.random.randint(0, 4))
        user.tools = [build_tool_spec(name, version=self.random.choice([0, 0, 0, 1])) for name in names]

    def send_failing_request(self, user):
        self.sim.script(self.random.choice(FAULTS))
        history = user.agent.history
        try:
            self.send_request(user, stream=self.random.random() < 0.5, prompt="Hello")
        except Exception as error:  # Each SDK has errors of its own.
            assert "harness" not in type(error).__module__
        user.agent.history = history

    def send_checked_request(self, user):
        length, start = len(user.agent.history), len(self.sim.exchanges)
        prompt = None
        if not user.is_in_tool_loop:
            prompt = self.random.choice(["Hello", f"message_{next(self.numbers)}_label"]) if length else "Hello"
        calls = self.send_request(user, stream=self.random.random() < 0.3, prompt=prompt)
        if prompt:
            user.turn_indexes.append(length)
        user.is_in_tool_loop = bool(calls)
        self.response_count += 1

        attempts, unmodified = self.sim.exchanges[start:], self.send_to_baseline(user)
        self.check_text(attempts, unmodified)
        self.check_tools(user, calls, attempts[-1].prompt)
        self.check_isolation(user, attempts)
        self.check_cost(attempts, unmodified)
        self.check_stored_input(attempts, unmodified)
        assert not self.client.mender.tally.internal_errors

    def send_to_baseline(self, user):
        """Where the vendor rejects stale reasoning, a client without the drop-in would have to drop it."""
        request = self.request
        url, body = self.baseline.url + request.url.raw_path.decode(), json.loads(request.content)
        if body.pop("previous_response_id", None):  # The baseline has not stored that response.
            body["input"] = user.agent.full_input
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        if STALE_REASONING in self.direct_client.post(url, headers=headers, json=body).text:
            for message in body["messages"]:
                if message["role"] == "assistant":
                    message["content"] = [block for block in message["content"] if block["type"] != "thinking"]
            self.direct_client.post(url, headers=headers, json=body)
        return self.baseline.exchanges[-1]

    # The invariants

    def check_text(self, attempts, unmodified):
        for attempt in attempts:
            if not attempt.refused:
                assert sorted(find_labels(attempt.prompt.text)) == sorted(find_labels(unmodified.prompt.text))
                assert find_system_labels(attempt.prompt) == find_system_labels(unmodified.prompt)
                assert find_effort(attempt.prompt.body) == find_effort(unmodified.prompt.body)

    def check_tools(self, user, calls, prompt):
        listed = {tool["name"]: tool["description"] for tool in user.tools}
        assert set(calls) <= listed.keys()
        assert listed.keys() <= prompt.callable
        assert {name: prompt.definitions[name]["description"] for name in listed} == listed

    def check_isolation(self, user, attempts):
        sent = json.dumps([attempt.prompt.body for attempt in attempts])
        private_names = (self.private_tools - user.private_tools) | (self.private_labels - user.private_labels)
        assert [name for name in private_names if name in sent] == []

    def check_cost(self, attempts, unmodified):
        """A reply that disobeys the allow-list or a notice is billed, and that is the cost of invariant 2.

        Reasoning that only the unmodified request loses is not counted either.
        """
        prompt = attempts[-1].prompt
        kept_reasoning = max(0, count_reasoning_tokens(prompt) - count_reasoning_tokens(unmodified.prompt))
        self.cost += compute_cost(attempts[-1].usage) * (1 - kept_reasoning / prompt.tokens)
        self.baseline_cost += compute_cost(unmodified.usage)
        self.largest_prompt = max(self.largest_prompt, attempts[-1].prompt.tokens)
        allowance = (
            MAX_UNREAD_SURCHARGE + self.restart_count
        ) * self.largest_prompt  # Lost state can cost a cache miss.
        assert self.cost <= 1.02 * self.baseline_cost + allowance
        if not unmodified.dropped_reasoning:
            assert count_reasoning(attempts[-1]) >= count_reasoning(unmodified)

    def check_stored_input(self, attempts, unmodified):
        body = attempts[-1].prompt.body
        if body.get("store") is not False and "previous_response_id" not in body:
            assert find_labels(body.get("input")) == find_labels(unmodified.prompt.body.get("input"))

    def send_request(self, user, stream, prompt):
        self.may_ignore_allow_list = not stream
        agent, number = user.agent, next(self.numbers)
        agent.system = (
            f"system_{user.system_version}_label. {'Be helpful. ' * 700}\n\n## Mode\nmode_{user.mode}_label\n\n"
            f"Be brief.\nIt is clock_{number * self.has_clock}_label."
        )
        if field := EFFORT_FIELDS.get(type(agent).__name__):
            options = {name: value for name, value in agent.options.items() if name != field}
            agent.options = options | ({field: {"effort": user.effort}} if user.effort else {})
        reminders = [agent.build_user_message(f"reminder_{number}_label")] * self.has_reminders
        send_request = type(agent).send_request
        agent.send_request = lambda history, *arguments: send_request(agent, history + reminders, *arguments)
        return agent.run_step(user.tools, prompt, stream=stream)

    def run_random_step(self):
        user = self.random.choice(self.users)
        action_weights = {
            self.change_tools: 10,
            lambda user: self.start_conversation(): 2,
            self.fork_conversation: 2,
            self.rewind_history: 1,
            self.edit_history: 1,
            self.restart_dropin: 1,
            self.advance_clock: 1,
            self.change_system: 1,
            self.change_mode: 4,
            self.change_effort: 2,
            self.drop_oldest_turn: 1,
            self.toggle_store_outage: 1,
            self.send_unsupported_request: 1,
            self.send_failing_request: 2,
            lambda user: None: 6,
        }
        (action,) = self.random.choices(list(action_weights), list(action_weights.values()))
        action(user)
        self.send_checked_request(user)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HARNESS_SEEDS", "1"))))
@pytest.mark.parametrize("kind", CLIENTS)
def test_invariants_hold_under_random_client_actions(sim, create_dropin_client, tmp_path, monkeypatch, kind, seed):
    monkeypatch.setattr(shared_values, "COOLDOWN_SECONDS", 0)
    with Simulator() as baseline:
        simulation = ClientSimulation(
            sim, baseline, create_dropin_client, tmp_path / "state.db", kind, f"{kind}-{seed}"
        )
        with closing(simulation.direct_client):
            for _ in range(STEP_COUNT):
                simulation.run_random_step()
                assert [
                    exchange.error
                    for exchange in sim.exchanges
                    if exchange.refused and STALE_REASONING not in exchange.error
                ] == []
    assert simulation.response_count == STEP_COUNT
