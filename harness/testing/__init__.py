"""Utilities for testing agents and providers without an API key. A pytest plugin provides the `simulator` fixture."""

from harness.simulator import Call, Fault, Reply, Simulator
from harness.testing.append_only import assert_append_only
from harness.testing.assertions import assert_never_run, assert_never_shown, assert_no_cache_miss
from harness.testing.backend import Backend, Seen
from harness.testing.conformance import check_provider

__all__ = [
    "Backend",
    "Call",
    "Fault",
    "Reply",
    "Seen",
    "Simulator",
    "assert_append_only",
    "assert_never_run",
    "assert_never_shown",
    "assert_no_cache_miss",
    "check_provider",
]
