import pytest
from raw_server import RawServer


@pytest.fixture
def server():
    with RawServer() as raw_server:
        yield raw_server
