"""A reference model of the library's guarantees, computed from a test's operations and the simulator's requests.

It imports nothing from the library, and knows only what the public `session.requests` reports. The number that starts
each violation message is that of the guarantee in `docs/reference/strategies.md`.
"""

import re

TOOL_NAMES = ["alpha", "beta", "gamma", "files.read", "delta", "late", "later"]


def to_wire_name(name):
    return name.replace(".", "_")


def format_version_marker(name, version):
    """Return the text that identifies this version of the tool `name` in a prompt."""
    return f"<{name} v{version}>"


def is_paused_turn_resumption(prompt):
    return "continuation_token" in prompt.body or prompt.body.get("messages", [{}])[-1].get("role") == "assistant"


class Oracle:
    def __init__(self, clock, offered, *, strategy, predeclare):
        self.clock, self.strategy, self.predeclare = clock, strategy, predeclare
        self.violations = []
        self.versions = dict.fromkeys(TOOL_NAMES, 0)
        self.scopes = [set(offered)]
        self.cooldowns = {}
        self.ever_offered = set()
        self.offered_at_request = {}
        self.announced = {}
        self.executed_calls = set()
        self.calls_to_discard = set()
        self.cancelled_text = ""  # `cancel()` keeps the streamed text of a reply, even if its calls would discard it.

    def check_condition(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    # Application operations

    @property
    def offered(self):
        return {name: self.versions[name] for name in self.scopes[-1] if self.cooldowns.get(name, -1) <= self.clock()}

    def offer_tools(self, names):
        for scope in self.scopes:
            scope.update(names)
        for name in names:
            self.cooldowns.pop(name, None)

    def retract_tools(self, names):
        for scope in self.scopes:
            scope.difference_update(names)

    def start_cooldown(self, name, seconds):
        self.cooldowns[name] = max(self.cooldowns.get(name, 0), self.clock() + seconds)

    # Invariant checks

    def check_execution(self, name, version, call_number):
        is_offered_throughout = self.offered_at_request.get(name) == version == self.offered.get(name)
        self.check_condition(is_offered_throughout, f"1: {name} ran while not offered")
        self.check_condition(isinstance(call_number, int), f"1: {name} ran with invalid arguments")
        self.check_condition(call_number not in self.executed_calls, f"1: call {call_number} ran twice")
        self.check_condition(
            call_number not in self.calls_to_discard,
            f"7: call {call_number} ran, although its reply called a soft-removed tool",
        )
        self.executed_calls.add(call_number)

    def check_withheld(self, prompt):
        self.ever_offered |= set(self.offered)
        if self.predeclare:
            return
        for name in set(TOOL_NAMES) - self.ever_offered:
            self.check_condition(
                to_wire_name(name) not in prompt.visible and f"<{name} v" not in prompt.text,
                f"3: the withheld tool {name} is in the prompt",
            )

    def check_request(self, prompt):
        """Check a request of the main conversation."""
        self.offered_at_request = self.offered
        for call_number in self.calls_to_discard:
            text = f"Reply {call_number}."
            self.check_condition(
                text not in prompt.text or text in self.cancelled_text, f"7: the reply with call {call_number} was kept"
            )
        if is_paused_turn_resumption(prompt):
            return
        for name, version in self.offered.items():
            self._check_callable(prompt, name, version)
            self.check_condition(
                self._get_last_notice_status(prompt, name) != "unavailable",
                f"2: the last notice says that the offered tool {name} is unavailable",
            )
        for name in self.announced.keys() - self.offered.keys():
            removed_by_vendor = to_wire_name(name) in prompt.visible - prompt.callable
            is_announced = removed_by_vendor or self._get_last_notice_status(prompt, name) == "unavailable"
            self.check_condition(is_announced, f"2: no notice announced the removal of {name}")

    def check_reply(self, prompt, call_numbers, called_names):
        """Record the calls that `auto` must discard, because the reply calls a tool removed by a notice alone."""
        soft_removed = {to_wire_name(name) for name in TOOL_NAMES if name not in self.offered} & prompt.callable
        is_notice_only = "allowed_tools" not in str(prompt.body) and not is_paused_turn_resumption(prompt)
        if self.strategy == "auto" and soft_removed & set(called_names) and is_notice_only:
            self.calls_to_discard.update(call_numbers)

    def _check_callable(self, prompt, name, version):
        is_listed = to_wire_name(name) in prompt.callable
        is_listed = (
            is_listed and format_version_marker(name, version) in prompt.definitions[to_wire_name(name)]["description"]
        )
        is_described = self.strategy == "dispatch" and format_version_marker(name, version) in prompt.text
        self.check_condition(is_listed or is_described, f"2: {name} cannot be called")

    @staticmethod
    def _get_last_notice_status(prompt, name):
        notices = re.findall(r"\[Tool change\][^\n]*", prompt.text)
        sentences = [
            sentence for notice in notices for sentence in notice.split(". ") if f"`{to_wire_name(name)}`" in sentence
        ]
        if not sentences:
            return None
        return "unavailable" if "no longer available" in sentences[-1].lower() else "available"
