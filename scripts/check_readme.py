"""Runs the README's first screen as written: its shell commands in a clone, and its programs inside and outside it.

Usage: check_readme.py CLONE, with an empty virtual environment first on the PATH.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.simulator import Call, Simulator

VENDOR_PREFIXES = ("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_")
TEST_COMMAND = "scripts/test"


def find_code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


def run_command(command, directory, environment):
    process = subprocess.run(command, shell=True, cwd=directory, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"`{command}` exited with {process.returncode} in {directory}:\n{process.stdout}{process.stderr}")


def run_programs(programs, directory, environment):
    """Save each program in `directory` and run it against the simulator. The agent must rewrite `notes.txt`."""
    notes = directory / "notes.txt"
    notes.write_text("Long notes.")
    with Simulator() as simulator:
        simulator.script(Call("read_file", {"path": "notes.txt"}), "A plan.")
        simulator.script(Call("write_file", {"path": "notes.txt", "text": "Short."}), "Done.")
        connection = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": simulator.url}
        for program in programs:
            (directory / "agent.py").write_text(program)
            run_command("python agent.py", directory, environment | connection)
    if notes.read_text() != "Short.":
        sys.exit(f"The README's agent did not write notes.txt in {directory}.")


def main(clone):
    first_screen = (clone / "README.md").read_text().partition("\n## ")[0]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(VENDOR_PREFIXES)}
    [commands] = find_code_blocks(first_screen, "sh")
    for command in commands.splitlines():
        if not command.startswith(TEST_COMMAND):  # `.ci/run` runs the tests in a step of their own.
            run_command(command, clone, environment)
    programs = find_code_blocks(first_screen, "python")
    with tempfile.TemporaryDirectory() as outside_directory:
        for directory in (clone, Path(outside_directory)):
            run_programs(programs, directory, environment)
    print("The README's first screen runs inside the clone and outside it.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
