import pytest
from servers import postgres, run_temporal_server  # noqa: F401


@pytest.fixture(scope="session")
def temporal_address():
    pytest.importorskip("temporalio")
    with run_temporal_server() as address:
        yield address
