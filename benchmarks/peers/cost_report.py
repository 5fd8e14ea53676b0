"""The cost tables, and the targets."""

from collections.abc import Iterable
from statistics import geometric_mean
from typing import NamedTuple

from output import print_failures, print_table, print_verdict
from techniques import PORTABLE

PORTABLE_WORKLOADS = ("phases", "rate-limit")
PORTABLE_LEAD = 2.0
TUNED_LIMIT = 1.02
MEAN_LEAD = 1.25


class Comparison(NamedTuple):
    """A peer's run, and the cost of a `Session` under the same conditions."""

    peer: dict
    session_cost: float

    @property
    def ratio(self) -> float:
        return self.session_cost / self.peer["dollars"]

    def format_columns(self) -> list[str]:
        name = f"{self.peer['client']} {self.peer['technique']}"
        if self.peer["predeclared"]:
            name += " *"
        return [f"{self.session_cost:.4f}", f"{self.peer['dollars']:.4f}", f"{self.ratio:.3f}", name]


Comparisons = dict[tuple[str, str], Comparison]
"""By workload and model."""


def find_cheapest_peers(peers: Iterable[dict], session_cells: list[dict]) -> Comparisons:
    our_dollars = {(cell["workload"], cell["model"], cell["technique"]): cell["dollars"] for cell in session_cells}
    best: Comparisons = {}
    for cell in sorted(peers, key=lambda cell: cell["dollars"]):
        key = (cell["workload"], cell["model"])
        our_technique = "predeclare" if cell["predeclared"] else "auto"
        if key not in best and (*key, our_technique) in our_dollars:
            best[key] = Comparison(cell, our_dollars[*key, our_technique])
    return dict(sorted(best.items()))


def print_report(cells: list[dict]) -> None:
    measured = [cell for cell in cells if "dollars" in cell]
    session_cells = [cell for cell in measured if cell["client"] == "harness"]
    peers = [cell for cell in measured if cell["client"] != "harness"]
    short_lived = [cell for cell in peers if cell["ttl"] != "1h"]

    portable = find_cheapest_peers((cell for cell in short_lived if cell["technique"] == PORTABLE), session_cells)
    tuned = find_cheapest_peers(short_lived, session_cells)
    hindsight = find_cheapest_peers(peers, session_cells)
    long_lived = {key: comparison for key, comparison in hindsight.items() if comparison.peer["ttl"] == "1h"}

    print("Simulated input dollars at list prices. A ratio of ours/peer above 1 is a loss for harness.")
    print("* The peer shows the model tools before their first offer, so ours runs with predeclare=True.")
    _print_comparisons("The cheapest portable peer", portable)
    _print_comparisons("The best hand-tuned peer: the cheapest of every technique, portable included", tuned)
    _print_comparisons("The best peer where the 1-hour lifetime, chosen in hindsight, is cheaper", long_lived)
    print(f"\n{len(measured)} of {len(cells)} runs passed the checks.")
    print_failures(cells, "workload", "model", "client", "technique", "ttl")

    print("\nTargets")
    _check_portable(portable)
    if tuned:
        _check_tuned(tuned)
    if long_lived:
        print(
            f"            with the peers' lifetime chosen in hindsight too: {_compute_mean_advantage(hindsight):.3f}x"
        )


def _print_comparisons(title: str, comparisons: Comparisons) -> None:
    if comparisons:
        header = ["workload", "model", "ours", "peer", "ours/peer", "peer and technique"]
        print_table(title, [header, *([*key, *comparison.format_columns()] for key, comparison in comparisons.items())])


def _check_portable(comparisons: Comparisons) -> None:
    for (workload, model), comparison in comparisons.items():
        if workload in PORTABLE_WORKLOADS:
            advantage = 1 / comparison.ratio
            text = f"{PORTABLE_LEAD:g}x below every portable peer, {workload}, {model}: {advantage:.2f}x"
            print_verdict(advantage >= PORTABLE_LEAD, text)


def _check_tuned(comparisons: Comparisons) -> None:
    misses = {key: comparison for key, comparison in comparisons.items() if comparison.ratio > TUNED_LIMIT}
    met = len(comparisons) - len(misses)
    print_verdict(not misses, f"at most {TUNED_LIMIT}x the best hand-tuned peer: {met} of {len(comparisons)} cells")
    for key, comparison in misses.items():
        print(f"            {', '.join(key)}: {comparison.ratio:.3f}x")
    advantage = _compute_mean_advantage(comparisons)
    print_verdict(
        advantage >= MEAN_LEAD,
        f"geometric mean toward {MEAN_LEAD}x cheaper than the best hand-tuned peer: {advantage:.3f}x",
    )


def _compute_mean_advantage(comparisons: Comparisons) -> float:
    return 1 / geometric_mean(comparison.ratio for comparison in comparisons.values())
