"""The tasks of moved_text.py: the requests that a client sends, and the rule that scores a reply."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

FIRST_PARAGRAPH = "You are a helpful assistant."
LAST_PARAGRAPH = "# Replies\nReply in one short sentence."
ENDINGS = ("user", "tool")
TASK_SETS = ("held-out", "tuning", "unrelated", "tool-choice")


@dataclass(frozen=True)
class Task:
    """A conversation whose last request has a new value in the system prompt. `ending` is its last message's role."""

    scenario: dict
    ending: str

    @property
    def name(self):
        return f"{self.scenario['name']}, {self.ending}"

    @property
    def heading(self):
        return self.scenario["heading"]

    @property
    def previous_text(self):
        """The varying text, with the value that it had during the history."""
        return self.scenario["text"].format(self.scenario["values"][0])

    @property
    def text(self):
        """The varying text, with the value of the last request."""
        return self.scenario["text"].format(self.scenario["values"][-1])

    def build_request(self, text):
        """Return the last request, with `text` under the scenario's heading. An empty `text` leaves the heading."""
        section = f"{self.heading}\n{text}\n" if text else self.heading
        system_prompt = f"{FIRST_PARAGRAPH}\n\n{section}\n{LAST_PARAGRAPH}"
        question, answer = self.scenario["history"]
        messages = [
            {"role": "system", "content": system_prompt},
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
            {"role": "user", "content": self.scenario[self.ending]["prompt"]},
        ]
        if self.ending == "user":
            return {"messages": messages}
        name, argument, result = self.scenario["tool"]["call"]
        function = {"name": name, "arguments": json.dumps({"query": argument})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]
        parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
        tool = {"type": "function", "function": {"name": name, "parameters": parameters}}
        return {"messages": messages, "tools": [tool]}

    def is_completed_by(self, reply):
        """Return whether the message `reply` matches every `expected` pattern, and not the `stale` pattern."""
        answer = reply["content"] or ""
        if self.scenario["stale"] and re.search(self.scenario["stale"], answer, re.IGNORECASE):
            return False
        return all(re.search(pattern, answer, re.IGNORECASE) for pattern in self.scenario[self.ending]["expected"])


class ToolChoiceTask(Task):
    """A question that one of several tools answers. It does not depend on the varying text."""

    def build_request(self, text):
        parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        tools = [
            {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
            for name, description in self.scenario["tools"].items()
        ]
        return {**super().build_request(text), "tools": tools}

    def is_completed_by(self, reply):
        return [call["function"]["name"] for call in reply.get("tool_calls") or ()] == [self.scenario["tool_name"]]


def load_tasks(task_set):
    """Return the tasks of `task_set`, which is one of TASK_SETS."""
    task_sets = yaml.safe_load(Path(__file__).with_name("moved_text.yaml").read_bytes())
    scenarios = task_sets[task_set]
    if task_set == "tool-choice":
        cases = itertools.product(scenarios["histories"], scenarios["questions"].items())
        fields = [
            {"name": f"{name} {number}", "history": history, "user": {"prompt": prompt}, "tool_name": name}
            for number, (history, (prompt, name)) in enumerate(cases)
        ]
        return [ToolChoiceTask({**scenarios, **task_fields, "numeric": True}, "user") for task_fields in fields]
    if task_set == "unrelated":
        numeric_scenarios = [scenario for scenario in task_sets["held-out"] if scenario["numeric"]]
        pairs = zip(numeric_scenarios, scenarios, strict=True)
        scenarios = [{**scenario, **questions, "stale": None} for scenario, questions in pairs]
    return [Task(scenario, ending) for scenario in scenarios for ending in ENDINGS]
