"""The entry points: the `harness` command and the pytest plugin."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import version

from support import ROOT
from typer.testing import CliRunner

from harness.cli import app


def run_command(*arguments, input=None):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=input, catch_exceptions=False)


def test_the_version_option_prints_the_version():
    result = run_command("--version")
    assert result.exit_code == 0
    assert result.stdout == f"harness {version('tool-routing-harness')}\n"


def test_importing_the_cli_imports_no_sdk():
    slow_imports = {"anthropic", "openai", "google.genai", "mcp", "pydantic"}
    code = f"import sys, harness.cli; print(sorted(sys.modules.keys() & {slow_imports}))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_an_error_is_one_line_with_exit_status_1():
    failed = subprocess.run(
        [sys.executable, "-m", "harness.cli", "models", "cluade-opus-5"], capture_output=True, text=True
    )
    assert failed.returncode == 1
    assert failed.stderr.count("\n") == 1
    assert "Did you mean 'claude-opus-5'" in failed.stderr


def test_the_pytest_plugin_loads_without_the_library(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    (module,) = project["project"]["entry-points"]["pytest11"].values()
    (tmp_path / module).symlink_to(ROOT / project["tool"]["setuptools"]["package-dir"][module])
    (tmp_path / "harness.py").write_text("ANSWER = 42")
    (tmp_path / "test_own.py").write_text("import harness\ndef test_own(no_vendor_keys): assert harness.ANSWER == 42")
    command = [sys.executable, "-m", "pytest", "-p", module]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
