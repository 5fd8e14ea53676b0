"""The guarantees hold for any order of external calls, client lists, filter changes, prompts and restarts."""

import contextlib
import json
import random

import pytest
from support import every_model

from harness import ClientDefinedTool, Session, StepLimitError, Tool
from harness.testing import Call, Reply

CLIENT_NAMES = ["scroll", "click"]
SERVER_NAMES = ["read", "pay", "locate", "upload"]
ALL_NAMES = [*CLIENT_NAMES, *SERVER_NAMES]


class WebApplication:
    """Drives a session at random, and tracks independently which tools are permitted."""

    def __init__(self, model, sim, seed):
        self.random, self.sim = random.Random(seed), sim
        self.denied_names, self.retracted_names, self.listed_names = {"forbidden"}, set(), set()
        self.violations = []
        tools = [
            Tool("read", handler=lambda: self.check_permitted("read"), parallel=True),
            Tool("pay", handler=lambda: self.check_permitted("pay"), approval=True),
            Tool("locate", external=True, parallel=True),
            Tool("upload", external=True, approval=True),
            Tool("forbidden", external=True),
        ]
        self.options = {
            "tools": tools,
            "context": self.denied_names,
            "tool_filter": lambda tool, denied_names: tool.name not in denied_names,
            **sim.connection,
        }
        self.session = Session(model, max_steps=4, predeclare=self.random.random() < 0.3, **self.options)
        sim.respond = self.generate_reply

    @property
    def permitted_names(self):
        return {*SERVER_NAMES, *self.listed_names} - self.denied_names - self.retracted_names

    def check_permitted(self, name):
        if name not in self.permitted_names:
            self.violations.append(name)

    def generate_reply(self, prompt):
        names = self.random.choices(ALL_NAMES, k=self.random.choice([0, 1, 1, 3]))
        return Reply("Text.", [Call(name) for name in names])

    def run_session(self):
        can_continue = self.session.pending or (self.session.messages[-1:] and self.session.messages[-1].role == "tool")
        with contextlib.suppress(StepLimitError):
            self.session.run(None if can_continue and self.random.random() < 0.8 else "Go.")

    def answer_call(self):
        for call in self.session.pending[:1]:
            if call.awaits_result:
                self.session.submit_result(call, "Result.", error=self.random.random() < 0.2)
            else:
                self.random.choice([self.session.approve, self.session.deny])(call)

    def change_filter(self):
        self.denied_names ^= {self.random.choice(ALL_NAMES)}

    def change_offer(self):
        name = self.random.choice(SERVER_NAMES)
        self.retracted_names ^= {name}
        (self.session.retract if name in self.retracted_names else self.session.offer)(name)

    def open_page(self):
        self.listed_names = set(self.random.sample(CLIENT_NAMES, self.random.randint(0, 2)))
        self.session.set_client_tools(map(ClientDefinedTool, sorted(self.listed_names)))

    def restart_process(self):
        with self.session:
            self.session = Session.loads(self.session.dumps(), **self.options)

    def take_random_action(self):
        actions = [self.change_filter, self.change_offer, self.open_page, self.restart_process]
        self.random.choice([*actions, *[self.run_session, self.answer_call] * 3])()


@every_model
@pytest.mark.parametrize("seed", range(2))
def test_only_permitted_tools_are_offered_run_or_handed_to_the_client(sim, model, seed):
    application = WebApplication(model, sim, seed)
    for _ in range(80):
        application.take_random_action()
        assert {call.name for call in application.session.pending if call.awaits_result} <= application.permitted_names
        assert application.session.offered == application.permitted_names
    application.session.close()
    assert application.violations == []
    assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []
    assert "forbidden" not in json.dumps([exchange.prompt.body for exchange in sim.exchanges])
