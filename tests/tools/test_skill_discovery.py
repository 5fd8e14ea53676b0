"""Which findable skills the model can discover and load."""

import pytest
from support import OPUS, get_last_body_text, get_last_prompt, get_result_texts

from harness import Skill
from harness.testing import Call

DEPLOY = Skill("deploy", description="Ships to production.", instructions="Run it.", disable_model_invocation=True)
REFUNDS = Skill("refunds", description="For giving money back.", instructions="Check the order.")


def build_skills(count):
    return [Skill(f"skill-{index}", description="Filler. " * 100, instructions="Filler.") for index in range(count)]


@pytest.mark.parametrize("other_count", [0, 200])
def test_the_model_cannot_see_or_load_a_disabled_skill(create_session, sim, other_count):
    session = create_session(OPUS, findable=[DEPLOY, REFUNDS, *build_skills(other_count)])
    sim.script(Call("load_skill", {"name": "deploy"}), "Done.")
    session.run("Go.")
    assert DEPLOY.description not in get_last_body_text(sim)
    assert DEPLOY.instructions not in get_last_body_text(sim)


def test_the_application_can_offer_a_disabled_skill(create_session, sim):
    session = create_session(OPUS, findable=[DEPLOY])
    assert session.offered == set()
    session.offer("deploy")
    session.run("Go.")
    assert DEPLOY.instructions in get_last_prompt(sim).text


def test_a_large_collection_is_searched(create_session, sim):
    session = create_session(OPUS, findable=[*build_skills(500), REFUNDS, DEPLOY])
    search = Call("search_skills", {"query": "money back in production"})
    sim.script(search, Call("load_skill", {"name": "refunds"}), "Done.")
    session.run("Go.")
    assert get_result_texts(sim)[0] == "- refunds: For giving money back."
    assert REFUNDS.instructions in get_last_prompt(sim).text
