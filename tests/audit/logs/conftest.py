"""Fixtures that write log files."""

import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="log"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
