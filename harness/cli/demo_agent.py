"""The demo's agent, which plans, edits and reviews a bug fix with real tools, and its scripted model replies."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import Session, Tool, ToolResult, tool
from harness.simulator import Call, Reply

SYSTEM_PROMPT = "You maintain a small billing script. Read before you change anything, and keep changes minimal."
BUG = "quantity > BULK"
FIX = "quantity >= BULK"


def _generate_orders_csv() -> str:
    """Return a CSV file that exceeds every vendor's minimum cacheable prompt length."""
    lines = ["order,item,quantity,cents\n"]
    for n in range(1200):
        item, quantity, cents = n * 37 % 211, 1 + n * 7 % 14, 199 + n * 53 % 4800
        lines.append(f"{70_000 + n},item-{item:03}-standard-pack,{quantity},{cents}\n")
    return "".join(lines)


FILES = {
    "billing.py": f'''"""Totals the orders in orders.csv. Orders of 10 items or more get 10% off."""
import csv

BULK = 10


def price(quantity, cents):
    total = quantity * cents
    return total * 9 // 10 if {BUG} else total


def revenue(path="orders.csv"):
    with open(path, newline="") as file:
        return sum(price(int(row["quantity"]), int(row["cents"])) for row in csv.DictReader(file))
''',
    "test_billing.py": """import unittest

import billing


class Billing(unittest.TestCase):
    def test_small_orders_pay_in_full(self):
        self.assertEqual(billing.price(9, 100), 900)

    def test_ten_items_get_the_discount(self):
        self.assertEqual(billing.price(10, 100), 900)
""",
    "orders.csv": _generate_orders_csv(),
}
PHASES = {
    "A test fails. Find the cause and plan the fix.": ("list_files", "read_file"),
    "Make the change.": ("read_file", "edit_file"),
    "Review it.": ("read_file", "run_tests"),
}


def _build_call_reply(*calls: Call) -> Reply:
    return Reply(calls=calls, thinking="The next step is clear.")


SCRIPT = (
    _build_call_reply(Call("list_files")),
    _build_call_reply(Call("read_file", {"path": "billing.py"}), Call("read_file", {"path": "orders.csv"})),
    _build_call_reply(Call("read_file", {"path": "test_billing.py"})),
    Reply("An order of exactly 10 items misses the discount. Plan: compare with >= instead of >."),
    _build_call_reply(Call("edit_file", {"path": "billing.py", "old": BUG, "new": FIX})),
    Reply("The comparison now includes 10."),
    _build_call_reply(
        Call("edit_file", {"path": "billing.py", "old": "BULK = 10", "new": "BULK = 1"})
    ),  # Already retracted.
    _build_call_reply(Call("run_tests")),
    Reply("The tests pass, and the change is one character."),
)


def _run_tests(directory: Path) -> subprocess.CompletedProcess[str]:
    """Run the tests in `directory` with an empty environment, so that model-edited code cannot read API keys."""
    command = [sys.executable, "-B", "-S", "-m", "unittest"]
    return subprocess.run(command, cwd=directory, env={}, capture_output=True, text=True, timeout=30)


def _build_tools(directory: Path) -> list[Tool]:
    def resolve_path(path: str) -> Path:
        if path not in FILES:
            raise FileNotFoundError(f"the files are {', '.join(FILES)}")
        return directory / path

    @tool
    def list_files() -> list[str]:
        """List the repository's files."""
        return sorted(path.name for path in directory.iterdir())

    @tool(parallel=True)
    def read_file(path: str) -> str:
        """Read a file from the repository."""
        return resolve_path(path).read_text()

    @tool
    def edit_file(path: str, old: str, new: str) -> str:
        """Replace one exact piece of a file."""
        text = resolve_path(path).read_text()
        if text.count(old) != 1:
            raise ValueError(f"the text to replace occurs {text.count(old)} times, and must occur once")
        resolve_path(path).write_text(text.replace(old, new))
        return "Edited."

    @tool
    def run_tests() -> str:
        """Run the tests."""
        return _run_tests(directory).stderr.replace(str(directory), ".")

    return [list_files, read_file, edit_file, run_tests]


@dataclass(frozen=True)
class DemoResult:
    """The metrics of one demo run."""

    strategy: str
    is_fixed: bool
    rejected_call_count: int
    cached_ratio: float | None
    cost_usd: Decimal | None
    simulated: bool


def run_demo_agent(model: str, **options: Any) -> DemoResult:
    """Run the agent on `model` in a temporary directory. `options` are passed to the session."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for path, text in FILES.items():
            (directory / path).write_text(text)
        results: list[ToolResult] = []
        with Session(
            model, tools=_build_tools(directory), offered=(), system=SYSTEM_PROMPT, max_steps=15, **options
        ) as session:
            for prompt, tools in PHASES.items():
                with session.phase(tools):
                    results += [event for event in session.stream(prompt) if isinstance(event, ToolResult)]
        fixed = _run_tests(directory).returncode == 0
    strategies = dict.fromkeys(request.move.strategy for request in session.requests if request.move.strategy)
    return DemoResult(
        strategy="+".join(strategies),
        is_fixed=fixed,
        rejected_call_count=sum(result.status == "refused" for result in results),
        cached_ratio=session.usage.cached_share,
        cost_usd=session.cost,
        simulated=session.simulated,
    )
