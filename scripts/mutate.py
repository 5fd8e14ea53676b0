"""Makes small changes to the engine and to planning, one at a time, and prints those that no test notices.

    pip install cosmic-ray coverage
    python scripts/mutate.py --sample 300 > survivors.txt
    python scripts/mutate.py --again survivors.txt tests/engine

The changes are cosmic-ray's, and the removal of a statement. Each is made in memory, in a forked process, so no file is
touched and nothing is imported twice. That reaches the bodies of functions, but no constant or default. Only a few
of the slow tests are run for each change, so the whole suite may notice one that is printed here. Code that
runs once for the whole process, such as the loading of the model table, is put down to the first test alone.
"""

import argparse
import ast
import contextlib
import functools
import importlib
import inspect
import os
import random
import signal
import sys
import textwrap
from collections import Counter
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import coverage
import pytest
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator

SOURCE_DIRECTORIES = ("harness/engine", "harness/planning")
EXCLUDED_FILES = ("explanation.py",)
SESSION_TESTS = (
    "loop",
    "registry",
    "subagents",
    "tool_calls",
    *(f"session/test_{name}.py" for name in ("conversation", "message_import", "messages", "resume", "rewind")),
)
TESTS = [
    "tests/engine",
    "tests/planning",
    "tests/stores/test_version1.py",
    *(f"tests/runtime/{path}" for path in SESSION_TESTS),
    "-k",
    "not (AsyncSession or gpt-6 or sonnet or local-model)",
]
MAX_SLOW_TESTS = 10
"""Of the tests that reach a change, all the pure ones are run, and this many of those that need the simulator."""
CPU_SECONDS = 10
SURVIVED, KILLED, INVALID = range(3)

# Most of cosmic-ray's other operators give a TypeError, such as a shift in place of a sum.
COMPARISONS = ("Eq_NotEq", "NotEq_Eq", "Lt_LtE", "LtE_Lt", "Gt_GtE", "GtE_Gt", "Is_IsNot", "IsNot_Is")
ARITHMETIC = ("Add_Sub", "Sub_Add", "Mul_Div", "Div_Mul", "BitOr_BitAnd", "BitAnd_BitOr")
OPERATORS = [
    *(f"ReplaceComparisonOperator_{pair}" for pair in COMPARISONS),
    *(f"ReplaceBinaryOperator_{pair}" for pair in ARITHMETIC),
    *("AddNot", "ReplaceUnaryOperator_Delete_Not", "ReplaceAndWithOr", "ReplaceOrWithAnd"),
    *("ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "NumberReplacer", "ZeroIterationForLoop"),
]


class Mutant(NamedTuple):
    path: Path
    function: str
    operator: str
    occurrence: int
    line: int

    @property
    def name(self):
        return f"{self.path}:{self.function}:{self.operator}:{self.occurrence}"


# Making mutants


@functools.cache
def find_functions(source):
    found = {}
    for node in ast.parse(source).body:
        prefix, members = (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        found |= {prefix + each.name: each for each in members if isinstance(each, ast.FunctionDef)}
    return found


def get_function_source(function, source):
    return textwrap.dedent("".join(source.splitlines(True)[function.lineno - 1 : function.end_lineno]))


def find_removable_statements(function):
    """The statements that change something other than a plain local name."""
    for node in ast.walk(function):
        is_a_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        is_a_store = isinstance(node, ast.Assign) and "." in ast.unparse(node.targets[0])
        if is_a_call or is_a_store or isinstance(node, ast.AugAssign | ast.Delete | ast.Raise):
            yield node


def generate_mutants(path):
    source = path.read_text()
    for name, function in find_functions(source).items():
        for occurrence, statement in enumerate(find_removable_statements(function)):
            yield Mutant(path, name, "RemoveStatement", occurrence, statement.lineno)
        messages = [range(n.lineno, n.end_lineno + 1) for n in ast.walk(function) if isinstance(n, ast.Raise)]
        nodes = list(ast_nodes(get_ast(get_function_source(function, source))))
        for operator in OPERATORS:
            positions = get_operator(f"core/{operator}")().mutation_positions
            lines = [function.lineno + start[0] - 1 for node in nodes for start, _ in positions(node)]
            for occurrence, line in enumerate(lines):
                if line >= function.body[0].lineno and not any(line in message for message in messages):
                    yield Mutant(path, name, operator, occurrence, line)


def build_mutated_source(mutant):
    source = mutant.path.read_text()
    function, lines = find_functions(source)[mutant.function], source.splitlines(True)
    if mutant.operator == "RemoveStatement":
        node, text = list(find_removable_statements(function))[mutant.occurrence], "pass\n"
    else:
        operator = get_operator(f"core/{mutant.operator}")()
        node, text = function, mutate_code(get_function_source(function, source), operator, mutant.occurrence)
    lines[node.lineno - 1 : node.end_lineno] = [textwrap.indent(text, " " * node.col_offset)]
    return "".join(lines)


def install_mutant(mutant, source):
    """Give the function that is already imported the mutant's code, and clear the old code's caches."""
    live = importlib.import_module(".".join(mutant.path.with_suffix("").parts))
    for member in vars(live).values():
        if hasattr(member, "cache_clear"):
            member.cache_clear()
    code = compile(source, str(mutant.path), "exec")
    for name in mutant.function.split("."):
        live = vars(live)[name]
        code = next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)
    inspect.unwrap(getattr(live, "fget", None) or getattr(live, "func", live)).__code__ = code


# Testing them


class Runner:
    """A pytest plugin. It records the lines that each test reaches, and then tries each mutant on the tests for it."""

    def __init__(self, mutants, report):
        self.mutants, self.report = mutants, report

    def pytest_runtestloop(self, session):
        tracer = coverage.Coverage(data_file=None, include=[f"{directory}/*" for directory in SOURCE_DIRECTORIES])
        with tracer.collect():
            for test in session.items:
                tracer.switch_context(test.nodeid)
                test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        if session.testsfailed:
            return True
        reached = {path: tracer.get_data().contexts_by_lineno(str(path.resolve())) for path in list_source_files()}

        verdict_counts = Counter()
        for mutant in self.mutants:
            tests, source = select_tests(mutant, session.items, reached[mutant.path]), build_mutated_source(mutant)
            verdict = run_mutant(mutant, source, tests) if tests else "unreached"
            verdict_counts[verdict] += 1
            if verdict in ("unreached", "survived"):
                line = source.splitlines()[mutant.line - 1].strip()
                print(f"{mutant.name} {verdict} at line {mutant.line}: {line}", file=self.report, flush=True)
        print(f"Of {len(self.mutants)} mutants: {dict(verdict_counts)}", file=self.report, flush=True)
        return True


def select_tests(mutant, tests, ids_by_line):
    function = find_functions(mutant.path.read_text())[mutant.function]
    statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt)]
    around = [range(each.lineno, each.end_lineno + 1) for each in statements]
    lines = min((each for each in around if mutant.line in each), key=len)
    ids = {id for line in lines for id in ids_by_line.get(line, ())}
    reaching = [test for test in tests if test.nodeid in ids]
    slow = [test for test in reaching if "simulator" in test.fixturenames]
    pure = [test for test in reaching if "simulator" not in test.fixturenames]
    return pure + random.Random(mutant.name).sample(slow, min(len(slow), MAX_SLOW_TESTS))


def run_mutant(mutant, source, tests):
    """A mutant that makes a test run without end is killed too. An invalid one cannot be compiled or installed."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {SURVIVED: "survived", INVALID: "invalid"}.get(status, "killed")
    status = INVALID
    try:
        install_mutant(mutant, source)
        status = KILLED
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(10 * CPU_SECONDS)
        for test in tests:
            test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
            if test.session.testsfailed:
                break
        else:
            status = SURVIVED
    finally:
        os._exit(status)


def list_source_files():
    return [
        path
        for directory in SOURCE_DIRECTORIES
        for path in sorted(Path(directory).rglob("*.py"))
        if path.name not in EXCLUDED_FILES
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, help="try only this many mutants, picked at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--again", type=Path, help="try only the mutants in this earlier report")
    parser.add_argument("tests", nargs="*", help="pytest's arguments, in place of the usual selection")
    arguments = parser.parse_args()
    selected_names = (
        {line.split()[0] for line in arguments.again.read_text().splitlines() if line} if arguments.again else None
    )

    os.chdir(Path(__file__).parents[1])
    mutants = [mutant for path in list_source_files() for mutant in generate_mutants(path)]
    print(f"There are {len(mutants)} mutants in all.", flush=True)
    if selected_names is not None:
        mutants = [mutant for mutant in mutants if mutant.name in selected_names]
    random.Random(arguments.seed).shuffle(mutants)

    runner = Runner(mutants[: arguments.sample], report=sys.stdout)
    with contextlib.redirect_stdout(sys.stderr):
        return pytest.main(
            ["-qq", "--tb=no", "--capture=sys", "-p", "no:cacheprovider", *(arguments.tests or TESTS)], [runner]
        )


if __name__ == "__main__":
    sys.exit(main())
