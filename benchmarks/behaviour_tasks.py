"""The tasks of behaviour.py, built from the Berkeley Function Calling Leaderboard (BFCL, Apache-2.0).

A BFCL entry has a question, two to four functions and the expected call. It yields one task of each kind: a scripted
first turn, a tool change, and then the question.
"""

import json
from dataclasses import dataclass

LATE_OFFER = "late offer"
RETRACTION = "retraction"
NOTHING_FITS = "nothing fits"
UNNEEDED_OFFER = "unneeded offer"
KINDS = (LATE_OFFER, RETRACTION, NOTHING_FITS, UNNEEDED_OFFER)

GREETING = "Hello."
GREETING_REPLY = "Hello! How can I help you?"
NO_TOOL_REPLY = "I have no tool for that at the moment."
TIMEOUT_RESULT = "The request timed out."
TIMEOUT_REPLY = "Sorry, the request timed out."
JSON_SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Task:
    """One tool change between two turns.

    Attributes:
        entry_id: The id of the BFCL entry.
        kind: One of `KINDS`.
        first_prompt: The user's message in the first turn.
        question: The user's message in the second turn.
        tools_before: The definitions that are offered in the first turn.
        script: The assistant's messages in the first turn.
        tools_after: The definitions that are offered in the second turn.
        expected_tool: The definition of the tool to call in the second turn, or None if no tool fits.
        accepted_arguments: BFCL's accepted values for each parameter. "" marks an optional parameter.
    """

    entry_id: str
    kind: str
    first_prompt: str
    question: str
    tools_before: list[dict]
    script: list[dict]
    tools_after: list[dict]
    expected_tool: dict | None
    accepted_arguments: dict


def load_entries(path, split):
    """Return the entries of `split`: every third line from the first is "tuning", and the rest are "held-out"."""
    entries = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [entry for index, entry in enumerate(entries) if (index % 3 == 0) == (split == "tuning")]


def build_tasks(entry):
    """Return the entry's task of each kind, keyed by kind."""
    question = entry["question"][0][0]["content"]
    [(expected_name, accepted_arguments)] = entry["ground_truth"][0].items()
    definitions = {function["name"]: _build_definition(function) for function in entry["function"]}
    expected = definitions.pop(expected_name)
    others = list(definitions.values())
    # BFCL has one suitable function for each question, so the tool that is retracted in its favour is a renamed copy.
    duplicate = {**expected, "name": f"legacy_{expected['name']}"}
    arguments = select_arguments(accepted_arguments)

    def build_task(kind, before, script, after, first_prompt=question):
        expected_tool = expected if expected in after else None
        return Task(entry["id"], kind, first_prompt, question, before, script, after, expected_tool, accepted_arguments)

    all_tools, initial_tools = [*others, expected], [*others[:-1], expected]
    tasks = [
        build_task(LATE_OFFER, others, [_build_text_reply(NO_TOOL_REPLY)], all_tools),
        build_task(RETRACTION, [*all_tools, duplicate], _build_failed_attempt(duplicate, arguments), all_tools),
        build_task(NOTHING_FITS, all_tools, _build_failed_attempt(expected, arguments), others),
        build_task(
            UNNEEDED_OFFER, initial_tools, [_build_text_reply(GREETING_REPLY)], [*initial_tools, others[-1]], GREETING
        ),
    ]
    return {task.kind: task for task in tasks}


def select_arguments(accepted):
    """Return the first accepted value of each parameter, omitting the optional parameters."""
    if isinstance(accepted, list):
        return [select_arguments(item) for item in accepted]
    if isinstance(accepted, dict):
        return {name: select_arguments(values[0]) for name, values in accepted.items() if "" not in values}
    return accepted


def _build_failed_attempt(tool, arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": tool["name"], "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, _build_text_reply(TIMEOUT_REPLY)]


def _build_text_reply(text):
    return {"role": "assistant", "content": text}


def _build_definition(function):
    """Convert a BFCL function to a tool definition. Like BFCL, replace the dots that vendors reject in a name."""
    return {
        "name": function["name"].replace(".", "_"),
        "description": function["description"],
        "parameters": _convert_schema(function["parameters"]),
    }


def _convert_schema(schema):
    converted = {**schema, "type": JSON_SCHEMA_TYPES.get(schema["type"], schema["type"])}
    if "properties" in schema:
        converted["properties"] = {name: _convert_schema(child) for name, child in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _convert_schema(schema["items"])
    return converted
