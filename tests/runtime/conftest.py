import pytest
from runtime_support import SKILL_INSTRUCTIONS
from support import LONG_SYSTEM_PROMPT, PNG

from harness import Skill, tool
from harness.testing import Call, Reply


@pytest.fixture
def paid_amounts():
    """The `amount` of each executed call to the `pay` tool."""
    return []


@pytest.fixture
def pay(paid_amounts):
    """A tool that requires approval if `amount` exceeds 100."""

    @tool(approval=lambda amount: amount > 100)
    def pay(amount: int) -> str:
        paid_amounts.append(amount)
        return "Paid."

    return pay


@pytest.fixture
def skill(stub_tools):
    return Skill("refunds", [stub_tools.refund], description="Handles refunds.", instructions=SKILL_INSTRUCTIONS)


@pytest.fixture
def create_two_turn_session(create_session, sim, stub_tools):
    """A factory for sessions that have run two turns, with two calls, a retraction and an instruction."""

    def create_two_turn_session(model, **options):
        tools = [stub_tools.create_tool("files.read"), stub_tools.b, stub_tools.gone]
        session = create_session(model, tools=tools, system=LONG_SYSTEM_PROMPT, **options)
        first_reply = Reply("Looking.", [Call("files_read"), Call("b")], thinking="Hmm.")
        sim.script(first_reply, "First answer.", "Second answer.")
        session.run(["One.", PNG])
        session.retract("gone")
        session.instruct("Be brief.")
        session.run("Two.")
        return session

    return create_two_turn_session
