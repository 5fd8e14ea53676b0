from endurance import run_endurance_test


def test_conversations_finish_despite_killed_workers(temporal, postgres, tmp_path):
    assert run_endurance_test(postgres.create_schema(), tmp_path, 6, 3, temporal)["acknowledged"] > 100
