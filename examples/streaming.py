"""Text, calls, results and tool changes arrive as typed events."""

import harness
from harness import Session
from harness.testing import Call, Simulator


def read_file(path: str) -> str:
    """Read a file."""
    return "print(1)"


with Simulator() as sim, Session("gpt-6.2-sol", tools=[read_file], **sim.connection) as session:
    sim.script(Call("read_file", {"path": "a.py"}), "It prints 1.")
    for event in session.stream("What does a.py do?"):
        match event:
            case harness.TextDelta(text):
                print(text, end="")
            case harness.ToolsChanged(offered=offered):
                print("offered:", offered)
            case harness.Call(name=name, arguments=arguments):
                print("call:", name, arguments)
            case harness.ToolResult():
                print("result:", event.text)
            case harness.RunResult(steps=steps):
                print(f" ({steps} requests)")

# Prints:
# offered: ('read_file',)
# call: read_file {'path': 'a.py'}
# result: print(1)
# It prints 1. (2 requests)
