"""A rate-limited tool retracts its whole toolset, which is offered again after the cooldown."""

from harness import BackOff, Session, Toolset
from harness.testing import Call, Simulator


def list_issues() -> str:
    """List the open issues."""
    raise BackOff("The tracker is rate-limited.", seconds=30, toolset=True)


def close_issue(number: int) -> None:
    """Close an issue."""


tracker = Toolset("tracker", [list_issues, close_issue])
with Simulator() as sim, Session("gemini-4-hydrogen", tools=[tracker], clock=sim.clock, **sim.connection) as session:
    sim.script(Call("list_issues"), "I will try again shortly.")
    print(session.run("What is open?"), sorted(session.offered))
    sim.clock.advance(30)
    print("30 s later:", sorted(session.offered))

# Prints:
# I will try again shortly. []
# 30 s later: ['close_issue', 'list_issues']
