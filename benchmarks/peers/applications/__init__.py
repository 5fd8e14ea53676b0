"""One application for each real Python client. These run in the clients' environments, without `harness`.

A module exports the model classes that the guide's lines use, and `play_conversation(model, job)`, which streams each
turn of `job.turns` with its tools. It changes no default setting that the conversation does not require.
"""

from collections.abc import Callable
from types import SimpleNamespace


def build_functions(job: SimpleNamespace, turn: dict) -> list[Callable[[str, int], str]]:
    """Return the turn's tools as documented functions, from which each client derives its own definitions."""
    results = {call["arguments"]["query"]: call["result"] for call in turn["calls"]}
    return [_build_function(job.tools[name], results) for name in turn["tool_names"]]


def _build_function(definition: dict, results: dict[str, str]) -> Callable[[str, int], str]:
    def get_result(query: str, limit: int) -> str:
        return results[query]

    properties = definition["parameters"]["properties"]
    arguments = "".join(f"    {name}: {schema['description']}\n" for name, schema in properties.items())
    get_result.__name__ = get_result.__qualname__ = definition["name"]
    get_result.__doc__ = f"{definition['description']}\n\nArgs:\n{arguments}"
    return get_result
