"""A destructive tool is withheld until it is offered, and each of its calls waits for approval."""

from harness import Session, tool
from harness.testing import Call, Simulator


@tool(destructive=True, approval=True)
def drop_table(name: str) -> str:
    """Delete a table for good."""
    return f"Dropped {name}."


with Simulator() as sim, Session("claude-opus-5", tools=[drop_table], **sim.connection) as session:
    sim.script(Call("drop_table", {"name": "old_logs"}), "The table is gone.")
    print("on offer:", sorted(session.offered))
    session.offer(drop_table)
    result = session.run("Remove the old logs.")
    while result.pending:  # Or pass approve=a_function to the session, and it never pauses.
        print("approving:", result.pending[0].arguments)
        session.approve(result.pending[0])
        result = session.run()
    print(result.text)

# Prints:
# on offer: []
# approving: {'name': 'old_logs'}
# The table is gone.
