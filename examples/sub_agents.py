"""A tool that forks the session: each fork reads the parent's cached history, with fewer tools."""

from harness import Session, current_session
from harness.testing import Call, Simulator


def read_file(path: str) -> str:
    """Read a file."""
    return "..."


def review(concern: str) -> str:
    """Have a read-only colleague review the work for one concern."""
    return current_session().fork(offered=[read_file]).run(f"Review the work for {concern}.").text


style_guide = "Prefer plain names to clever ones. " * 500
with (
    Simulator() as sim,
    Session("claude-opus-5", system=style_guide, tools=[read_file, review], **sim.connection) as session,
):
    session.offer(session.child(offered=[], system="You translate.").as_tool("translate", "Translate into French."))
    sim.script(Call("review", {"concern": "security"}), "Safe.", Call("translate", {"task": "Safe."}), "Sûr.", "Sûr.")
    print(session.run("Review the change, and report in French."))
    for entry in session.requests:
        print(f"{entry.purpose:9} {entry.bill.usage.cached_share:.0%} cached")

# Prints:
# Sûr.
# turn      0% cached
# sub-agent 99% cached
# turn      99% cached
# sub-agent 0% cached
# turn      99% cached
