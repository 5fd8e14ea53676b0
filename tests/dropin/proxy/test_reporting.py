"""The log line, the response header and the metrics."""

import json
import logging
import shlex

import pytest
from agents import KEY
from dropin.proxy.helpers import CACHEABLE_REQUEST, REQUEST, stop_proxy
from prometheus_client.parser import text_string_to_metric_families
from servers import wait_until

from harness.simulator import Fault


@pytest.fixture
def server(sim, start_proxy, plain_client, caplog):
    caplog.set_level(logging.INFO, "harness.proxy")
    server = start_proxy(sim.url)
    plain_client.base_url = server.url
    return server


def parse_log_lines(caplog):
    lines = [message for message in caplog.messages if message.startswith("time=")]
    return [dict(pair.split("=", 1) for pair in shlex.split(line)) for line in lines]


def scrape_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("harness_proxy_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.parametrize("stream", [False, True])
def test_an_optimized_request_is_reported(sim, server, plain_client, caplog, stream):
    for _ in range(2):
        response = plain_client.post(f"/v1/messages?key={KEY}", json={**CACHEABLE_REQUEST, "stream": stream})
    stop_proxy(server)
    _, line = parse_log_lines(caplog)
    assert response.headers["x-harness-result"].startswith("optimized; detail=")
    assert "markers" in response.headers["x-harness-result"]
    assert "markers" in line["detail"]
    assert line["url"] == f"{sim.url}/v1/messages"
    assert int(line["cache_write"]) == sim.exchanges[1].usage.cache_write
    assert float(line["cost_usd"]) > 0


def test_the_reason_for_an_unchanged_request_is_reported(server, plain_client, caplog):
    response = plain_client.post("/v1/messages", json={**REQUEST, "messages": []})
    stop_proxy(server)
    assert response.headers["x-harness-result"] == 'unchanged; detail="the request has no list of messages"'
    assert parse_log_lines(caplog)[0]["detail"] == "the request has no list of messages"


def test_a_proxy_error_is_one_warning(sim, server, plain_client, caplog):
    sim.script(Fault(kind="drop"))
    plain_client.post("/v1/messages", json=REQUEST)
    stop_proxy(server)
    (line,) = parse_log_lines(caplog)
    assert line["status"] == "502"
    assert [record.levelname for record in caplog.records].count("WARNING") == 1


def test_text_from_a_client_is_escaped_and_redacted(upstream, start_proxy, plain_client, caplog):
    caplog.set_level(logging.INFO, "harness.proxy")
    server = start_proxy(upstream.url)
    text = f'harness_\r\nx-injected: "\x1b[2J\x7f é {KEY}'
    for fields in ({"model": text * 99}, {"tools": [{"name": text, "input_schema": {}}]}):
        body = json.dumps({**REQUEST, **fields})
        response = plain_client.post(f"{server.url}/v1/messages", content=body, headers={"x-api-key": KEY})
    stop_proxy(server)
    assert "x-injected" in response.headers["x-harness-result"]
    for output in (response.headers["x-harness-result"], *caplog.messages):
        assert output.isascii()
        assert output.isprintable()
        assert KEY not in output
        assert len(output) < 1000


def test_the_metrics_count_requests_tokens_and_cost(sim, server, plain_client):
    for _ in range(2):
        plain_client.post("/v1/messages", json=CACHEABLE_REQUEST)
    wait_until(lambda: server.request_count == 2, "both requests have ended")
    metrics = scrape_metrics(plain_client)
    assert metrics["requests_total", "anthropic", "optimized", "200"] == 1
    assert metrics["optimizations_total", "markers"] == 1
    assert metrics["tokens_total", "anthropic", "cache_write"] == sim.exchanges[1].usage.cache_write
    assert metrics["cost_usd_total",] > 0
    assert metrics["open_requests",] == 0


def test_no_label_value_comes_from_a_request(server, plain_client):
    plain_client.post("/private/v1/messages", json={**REQUEST, "model": "private"})
    plain_client.request("PRIVATE", "/private")
    wait_until(lambda: server.request_count == 2, "both requests have ended")
    assert "private" not in plain_client.get("/metrics").text.lower()
