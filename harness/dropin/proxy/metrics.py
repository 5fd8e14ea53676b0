"""The proxy's Prometheus metrics. No label value comes from a request, so the number of series is bounded."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from harness.dropin.optimizer import RequestOptimizer
from harness.dropin.proxy.report import RequestReport
from harness.dropin.response_parser import NO_RESPONSE_STATUS

_DURATION_BUCKETS_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_KNOWN_STATUSES = frozenset({NO_RESPONSE_STATUS, *HTTPStatus})


class ProxyMetrics:
    """The metrics of one proxy, in a registry of their own."""

    def __init__(self, optimizer: RequestOptimizer, count_open_requests: Callable[[], int]) -> None:
        """Register the metrics. `optimizer` and `count_open_requests` are read at each scrape."""
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "harness_proxy_requests", "Requests that have ended.", ["api", "result", "status"], registry=registry
        )
        self._optimizations = Counter(
            "harness_proxy_optimizations", "Requests with each optimization.", ["optimization"], registry=registry
        )
        self._tokens = Counter(
            "harness_proxy_tokens", "Tokens in the vendors' usage reports.", ["api", "kind"], registry=registry
        )
        self._durations = Histogram(
            "harness_proxy_request_duration_seconds",
            "The time to the end of the response, including the upstream's.",
            ["api"],
            buckets=_DURATION_BUCKETS_SECONDS,
            registry=registry,
        )
        open_requests = Gauge("harness_proxy_open_requests", "Requests in flight.", registry=registry)
        open_requests.set_function(count_open_requests)
        registry.register(_OptimizerCollector(optimizer))
        ProcessCollector(registry=registry)

    def count_request(self, report: RequestReport) -> None:
        """Add the finished request of `report` to the metrics."""
        outcome = report.outcome
        api = outcome.splicer.name if outcome else "none"
        self._requests.labels(api, report.result, report.status if report.status in _KNOWN_STATUSES else "other").inc()
        self._durations.labels(api).observe(report.duration_seconds)
        if outcome is None:
            return
        for optimization in outcome.optimizations:
            self._optimizations.labels(optimization).inc()
        for kind, token_count in asdict(outcome.usage).items() if outcome.usage else ():
            self._tokens.labels(api, kind).inc(max(token_count or 0, 0))

    def encode_metrics(self, accept_header: str) -> tuple[str, bytes]:
        """Return the content type and the body of a scrape, in the format that `accept_header` requests."""
        encode, content_type = choose_encoder(accept_header)
        return content_type, encode(self._registry)


class _OptimizerCollector(Collector):
    """Exports the totals that the optimizer keeps for its summary."""

    def __init__(self, optimizer: RequestOptimizer) -> None:
        self._optimizer = optimizer

    def collect(self) -> Iterator[CounterMetricFamily]:
        stats, recorder = self._optimizer.tally, self._optimizer.recorder
        for name, description, value in (
            ("cost_usd", "The cost at list prices.", stats.cost),
            ("estimated_unmodified_cost_usd", "The estimated cost without the proxy.", stats.unmodified_cost),
            ("unpriced_requests", "Successful requests with an unknown cost.", stats.unpriced_count),
            ("retried_requests", "Successful requests that took several attempts.", stats.retried_count),
            ("internal_errors", "Exceptions in the drop-in's own code.", sum(stats.internal_errors.copy().values())),
            ("record_failures", "Requests that could not be recorded.", recorder.failure_count if recorder else 0),
        ):
            yield CounterMetricFamily(f"harness_proxy_{name}", description, float(value))
