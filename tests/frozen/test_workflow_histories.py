"""Temporal workflow histories of version 1 replay on the current workflow definition."""

import asyncio

import frozen_agent
import pytest

pytest.importorskip("temporalio")
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from harness.temporal import ConversationWorkflow

HISTORIES = sorted((frozen_agent.FIXTURE_DIRECTORY / "temporal").glob("*.json"))


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
def test_a_history_replays(path):
    history = WorkflowHistory.from_json("harness/sqlite/durable", path.read_text())
    replayer = Replayer(workflows=[ConversationWorkflow], workflow_failure_exception_types=[Exception])
    result = asyncio.run(replayer.replay_workflow(history, raise_on_replay_failure=False))
    assert result.replay_failure is None
