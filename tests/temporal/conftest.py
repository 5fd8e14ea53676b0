import pytest
from servers import postgres, run_temporal_server  # noqa: F401

from harness import Store


@pytest.fixture(scope="session")
def temporal():
    pytest.importorskip("temporalio")
    with run_temporal_server(max_history_length=60, max_in_flight_updates=2) as address:
        yield address


@pytest.fixture
def store(tmp_path):
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        yield store


@pytest.fixture
def runner(temporal, store, sim):
    from temporal_support import ScenarioRunner  # The `temporal` fixture has checked for `temporalio`.

    yield ScenarioRunner(temporal, store, sim)
    assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []
