"""A conversation stored by 0.1.0 resumes with an identical prompt prefix."""

import json

import pytest
import version1

from harness import Session
from harness.testing.append_only import find_body_difference

FIXTURES = sorted(version1.FIXTURE_DIRECTORY.glob("*.json"))
every_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)


@every_fixture
def test_loads_sends_what_0_1_0_would_have_sent(sim, fixture):
    stored = json.loads(fixture.read_text())
    connection = {**sim.connection, "platform": stored["platform"], "clock": sim.clock}
    if "switched" in fixture.stem:
        connection["model"] = stored["next_request"]["model"]
    with Session.loads(stored["journal"], tools=version1.create_tools(), **connection) as session:
        session.run(version1.NEXT_PROMPT)
    request_body = sim.exchanges[0].prompt.body
    assert find_body_difference(stored["next_request"], request_body) is None
    assert find_body_difference(request_body, stored["next_request"]) is None
