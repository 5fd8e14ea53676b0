"""Imports the benchmark scripts under test. On `sys.path`, their `stores.py` would hide the directory `stores`."""

import importlib

import pytest
from support import ROOT

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    for name in ("behaviour_report", "behaviour_scoring", "behaviour_tasks"):
        importlib.import_module(name)
