"""The example web service on PostgreSQL, while its workers are killed."""

import pytest
from endurance import run_endurance_test

pytest.importorskip("fastapi")


def test_conversations_finish_despite_killed_workers(postgres, tmp_path):
    assert run_endurance_test(postgres.create_schema(), tmp_path, 6, 3)["acknowledged"] > 100
