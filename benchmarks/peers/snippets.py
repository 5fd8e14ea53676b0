"""Runs each example of `examples/dropin` in its framework's environment, against the simulator.

An example passes if the tool that it adds at its third request is callable, and the prompt has only grown.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise

import environments
import runs
from output import print_verdict

from harness.dropin import RequestOptimizer
from harness.simulator import Call, Reply, Simulator, first_difference

ROOT = environments.PEERS_DIRECTORY.parents[1]
EXAMPLES = ROOT / "examples" / "dropin"
JAVASCRIPT_SDK = "@anthropic-ai/sdk@1.25.0"
ANSWER = "The file is tidy."
# The examples' own prompts are too short to cache, and the drop-in suspends rewrites that only add cost.
FIRST_REPLY = Reply("I will read the file first. " * 1000, [Call("read_file")])


def check_example(command: list, *, through_proxy: bool) -> str:
    """Run an example, and return an error message, or an empty string if it passed."""
    with Simulator() as simulator, ExitStack() as stack:
        simulator.script(FIRST_REPLY, Call("read_file"), Call("edit_file"), ANSWER)
        url = simulator.url
        if through_proxy:
            url = stack.enter_context(runs.run_proxy(RequestOptimizer(platform="direct"), simulator.url))
        variables = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
        variables |= {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy", **environments.OFFLINE_ENVIRONMENT}
        run = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)

    prompts = [exchange.prompt for exchange in simulator.exchanges]
    if ANSWER not in run.stdout or len(prompts) != 4:
        return f"it made {len(prompts)} requests, and ended with: {run.stderr[-500:]}"
    if "edit_file" in prompts[1].visible or "edit_file" not in prompts[2].callable:
        return "its tools did not change at the third request"
    if "edit_file" in [block.label for block in prompts[2].blocks if block.kind == "tool"]:
        return "the new tool went into the top-level list"
    for earlier, later in pairwise(prompts[1:]):
        if difference := first_difference(earlier, later):
            return f"the prompt was rewritten: {difference}"
    return ""


def check_framework(name: str) -> str:
    uses_the_proxy = name == "litellm"
    python = environments.get_interpreter(name)
    if not uses_the_proxy:
        environments.install_project(name)
    return check_example([python, EXAMPLES / f"with_{name.replace('-', '_')}.py"], through_proxy=uses_the_proxy)


def check_javascript() -> str:
    with tempfile.TemporaryDirectory() as directory:
        install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", directory, JAVASCRIPT_SDK]
        subprocess.run(install, check=True)
        example = shutil.copy(EXAMPLES / "with_javascript.mjs", directory)
        return check_example([shutil.which("node"), example], through_proxy=True)


def main() -> None:
    environments.clear_vendor_variables()
    errors = {name: check_framework(name) for name in environments.FRAMEWORKS}
    if shutil.which("npm"):
        errors["JavaScript"] = check_javascript()
    else:
        print_verdict(None, "JavaScript, as npm is not installed")
    for name, error in errors.items():
        print_verdict(not error, f"{name}: {error or 'the prefix was kept'}")
    sys.exit(any(errors.values()))


if __name__ == "__main__":
    main()
