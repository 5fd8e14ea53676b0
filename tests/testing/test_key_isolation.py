"""The fixture `no_vendor_keys` covers every built-in provider."""

import os

import pytest

from harness.planning.models.table import ModelTable
from harness.providers.plugin_registry import load_installed_plugins


@pytest.fixture(scope="module")
def key_variables():
    """Set every API key variable. The module scope makes this run before `no_vendor_keys`."""
    plugins = load_installed_plugins()
    names = {name for server in ModelTable(plugins.rules).servers.values() for name in server.key_variable}
    names |= {name for adapter in plugins.providers.values() for name in adapter.key_variables}
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in names:
            monkeypatch.setenv(name, "dummy")
        yield names


def test_every_key_variable_is_cleared(key_variables, no_vendor_keys):
    assert {"ANTHROPIC_API_KEY", "GROQ_API_KEY"} <= key_variables
    assert key_variables.isdisjoint(os.environ)
