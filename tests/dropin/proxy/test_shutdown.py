"""Draining of in-flight requests."""

import pytest
from dropin.helpers import read_records
from dropin.proxy.helpers import REQUEST, stop_proxy


@pytest.mark.parametrize("is_forced", [False, True])
def test_a_stream_that_shutdown_cancels_is_recorded_once(upstream, start_proxy, plain_client, tmp_path, is_forced):
    server = start_proxy(upstream.url, drain_timeout_seconds=600 if is_forced else 0)
    upstream.may_close.clear()
    with plain_client.stream("POST", f"{server.url}/v1/messages", json={**REQUEST, "stream": True}):
        server.force_exit = is_forced
        stop_proxy(server)
        assert len(read_records(tmp_path / "record.jsonl")) == 1


def test_a_stream_can_finish_during_shutdown(upstream, start_proxy, plain_client):
    server = start_proxy(upstream.url)
    upstream.may_close.clear()
    with plain_client.stream("POST", f"{server.url}/v1/messages", json={**REQUEST, "stream": True}) as response:
        server.should_exit = True
        server.thread.join(0.3)
        upstream.may_close.set()
        assert response.read() == upstream.body
