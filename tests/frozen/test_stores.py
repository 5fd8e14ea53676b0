"""SQLite and PostgreSQL stores of schema 1 open, with their conversations and their inbox rows."""

import asyncio
import shutil
import uuid

import frozen_agent
import pytest

from harness import RequestError, Session, Store, read_conversation
from harness.testing.append_only import find_body_difference

DIRECTORY = frozen_agent.FIXTURE_DIRECTORY / "stores"
# The numbers of the inbox rows of the conversation "durable".
PAUSED_RUN, FINISHED_RUN, FAILED_RUN, UNANSWERED_RUN = 1, 3, 4, 9


@pytest.fixture(params=["sqlite", "postgresql"])
def database_kind(request):
    return request.param


@pytest.fixture
def expected(database_kind):
    return frozen_agent.read_json(DIRECTORY / f"{database_kind}.expected.json")


@pytest.fixture
def store(database_kind, request, tmp_path):
    if database_kind == "sqlite":
        url = f"sqlite:///{shutil.copy(DIRECTORY / 'sqlite.db', tmp_path)}"
    else:
        server = request.getfixturevalue("postgres")
        url = server.create_schema()
        server.execute_sql((DIRECTORY / "postgresql.sql").read_text(), url)
    with Store(url) as store:
        yield store


@pytest.fixture
def get_result(store, expected, simulator, temporal_address):
    """A function that returns the result of an inbox row, while a worker is running."""
    from temporalio.client import Client

    from harness.temporal import DurableSession, make_worker

    arguments = {"model": expected["model"], "tools": frozen_agent.create_tools(), "clock": simulator.clock}

    async def wait_for_result(number):
        client, task_queue = await Client.connect(temporal_address), uuid.uuid4().hex
        worker = make_worker(client, store, lambda _: arguments | simulator.connection, task_queue=task_queue)
        async with worker, asyncio.timeout(60):
            return await DurableSession(client, store, "durable", task_queue=task_queue).result(number)

    return lambda number: asyncio.run(wait_for_result(number))


def test_a_conversation_continues_with_its_state_and_prompt(store, expected, simulator):
    with Session.resume(store["chat"], **frozen_agent.get_resume_arguments(expected["model"], simulator)) as session:
        assert frozen_agent.describe_session(session) == expected["state"]
        body = frozen_agent.continue_session(session, simulator)
    assert find_body_difference(expected["next_request"], body) is None
    assert find_body_difference(body, expected["next_request"]) is None


def test_old_messages_keep_their_ids_after_new_records_and_a_checkpoint(store, expected, simulator):
    arguments = frozen_agent.get_resume_arguments(expected["model"], simulator)
    old_ids = [message.id for message in read_conversation(store["chat"]).messages]
    with Session.resume(store["chat"], **arguments) as session:
        frozen_agent.continue_session(session, simulator)
        session.compact()
    with Session.resume(store["chat"], **arguments) as session:
        assert [message.id for message in session.messages][: len(old_ids)] == old_ids


def test_answered_inbox_rows_keep_their_results(get_result):
    assert [call.name for call in get_result(PAUSED_RUN).pending] == ["pay"]
    assert get_result(FINISHED_RUN).text == "Paid."
    with pytest.raises(RequestError, match="Invalid request"):
        get_result(FAILED_RUN)


def test_unanswered_inbox_rows_are_applied(get_result, expected, simulator):
    assert get_result(UNANSWERED_RUN).stop == "end"
    prompt = simulator.exchanges[-1].prompt
    assert "list" not in prompt.callable
    assert find_body_difference(expected["next_durable_request"], prompt.body) is None
    assert find_body_difference(prompt.body, expected["next_durable_request"]) is None
