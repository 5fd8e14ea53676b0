"""Instructions, a reminder and a change of effort in mid-conversation, none of which rewrites the prompt."""

from harness import Session
from harness.testing import Simulator, assert_append_only

with Simulator() as sim, Session("claude-opus-5", effort="high", **sim.connection) as session:
    sim.script("Hello.", "Bonjour.")
    print(session.run("Greet me."))
    session.instruct("Answer in French from now on.")
    session.remind("The user is on a phone, so keep this one short.")
    session.effort = "low"
    print(session.run("Greet me again."))
    assert_append_only(sim)

# Prints:
# Hello.
# Bonjour.
