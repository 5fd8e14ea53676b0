"""The `harness simulate` command."""

import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import openai
import pytest

from harness import HarnessError
from harness.cli.simulate import simulate

SCRIPT = """\
- fault: {status: 429, retry_after: 2}
- calls: [{name: read_file, arguments: {path: a.py}}]
- Done.
"""
# A YAML alias expansion: each level references the previous one ten times.
ALIAS_LEVELS = "".join(f"      a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 9))
ALIAS_SCRIPT = f"- calls:\n  - name: a\n    arguments:\n      a0: &a0 text\n{ALIAS_LEVELS}"


def test_the_command_serves_a_script_until_sigint(sim, tmp_path):
    (tmp_path / "script.yaml").write_text(SCRIPT)
    command = [sys.executable, "-m", "harness.cli", "simulate", "--port", "0", "--script", tmp_path / "script.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with openai.OpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
                with pytest.raises(openai.RateLimitError):
                    client.responses.create(model="gpt-5.2", input="hi")
                assert client.responses.create(model="gpt-5.2", input="hi").output[0].arguments == '{"path":"a.py"}'
                assert client.responses.create(model="gpt-5.2", input="hi").output_text == "Done."
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 0
        finally:
            process.kill()


def test_a_port_in_use_raises_an_error_that_names_the_option(sim):
    with pytest.raises(HarnessError, match="Choose another with --port"):
        simulate(port=urlsplit(sim.url).port)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("- calls: [{name: a, args: {}}]", r"0\.calls\.0\.args: unknown key"),
        ("- {text: hi, fault: {status: 500}}", "separate entry"),
        ("- fault: {status: 200}", "400 to 599"),
        (ALIAS_SCRIPT, "aliases"),
    ],
)
def test_an_invalid_script_raises_an_error_that_names_the_cause(sim, tmp_path, text, expected_error):
    (tmp_path / "script.yaml").write_text(text)
    with pytest.raises(HarnessError, match=expected_error):
        simulate(port=urlsplit(sim.url).port, script=tmp_path / "script.yaml")
