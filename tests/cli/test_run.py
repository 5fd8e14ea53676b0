"""`harness run` as a process."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from harness.cli.child_process import ChildProcess

RUN = [sys.executable, "-m", "harness.cli", "run"]
AGENT = """
import sys, anthropic, httpx2
client = anthropic.Anthropic(api_key="dummy")
print(client.messages.create(model="claude-opus-5", max_tokens=9, messages=[{"role": "user", "content": input()}])
      .content[0].text, sys.argv[1:])
httpx2.get(str(client.base_url), headers={"host": "example.com"})
print("The last line of the command.", file=sys.stderr)
sys.exit(7)
"""
SIGNAL_REPORTER = """
import os, signal
numbers = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", os.isatty(0), os.isatty(1), flush=True)
while signal.sigwait(numbers) == signal.SIGINT:
    print("interrupted", flush=True)
raise SystemExit(9)
"""
TERMINAL_LAUNCHER = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


def test_a_command_reaches_its_base_url_through_the_proxy(sim, tmp_path):
    sim.script("Hello.")
    result = subprocess.run(
        [*RUN, "--platform=direct", f"--log-file={tmp_path / 'log'}", sys.executable, "-c", AGENT, "--record"],
        env=os.environ | {"ANTHROPIC_BASE_URL": sim.url},
        input="Hi\n",
        capture_output=True,
        text=True,
    )
    command_line, warning, summary, *_ = result.stderr.splitlines()
    assert result.stdout == "Hello. ['--record']\n"
    assert command_line == "The last line of the command."
    assert "status=403" in warning
    assert summary.startswith("Answered requests: 1.")
    assert "status=200" in (tmp_path / "log").read_text()
    assert result.returncode == 7


def test_signals_are_forwarded():
    command = [*RUN, "--", sys.executable, "-c", SIGNAL_REPORTER]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        line = process.stdout.readline()
        process.terminate()
        _, errors = process.communicate(timeout=30)
    assert line == "interrupted\n"
    assert process.returncode == 9
    assert "The proxy received no request" in errors


def test_the_command_has_the_terminal_and_receives_ctrl_c_once():
    controller, terminal = pty.openpty()
    command = [sys.executable, "-c", TERMINAL_LAUNCHER, *RUN, "--", sys.executable, "-c", SIGNAL_REPORTER]
    with subprocess.Popen(command, stdin=terminal) as process, open(controller, "r+b", buffering=0) as screen:
        os.close(terminal)
        first_line = screen.readline()
        screen.write(b"\x03")
        second_line = screen.readline()
        process.terminate()
        third_line = screen.readline()
        process.wait(30)
    assert first_line == b"ready True True\r\n"
    assert b"interrupted" in second_line
    assert third_line.startswith(b"Answered requests")


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "kill -TERM $$"], 143), (["./missing-program"], 127), ([os.devnull], 126)]
)
def test_the_exit_status_is_that_of_a_shell(command, status):
    assert ChildProcess(lambda: None).run_command(command, os.environ) == status
