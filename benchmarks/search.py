"""Tool search: how often the right tool is among the five hits, and how long a search takes."""

import argparse
import functools
import json
import statistics
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import yaml
from common import DATA_DIRECTORY, ROOT, format_verdict

from harness.model.messages import Definition
from harness.tools.search import WordRanker, find_best_matches

TUNING_QUERIES = 1_000
WORD_WEIGHTS = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
RECALL_TARGET = 0.75
CREDIT = (
    "ToolE is from MetaTool (Huang et al., arXiv 2310.03128, MIT). "
    "Its authors had ChatGPT and GPT-4 write the queries, and checked them by hand."
)


@dataclass(frozen=True)
class QuerySet:
    """A pool of tools, and queries, each with the names of its expected tools."""

    label: str
    tools: tuple[Definition, ...]
    queries: list[tuple[str, list[str]]]


def load_toole(path):
    """Return ToolE's queries as a tuning set and a held-out set."""
    data = json.loads(path.read_text(encoding="utf-8"))
    tools = tuple(Definition(tool["name"], tool["name"], tool["description"]) for tool in data["tools"])
    queries = [(row["query"], row["labels"]) for row in data["queries"]]
    tuning = QuerySet("ToolE, tuning", tools, queries[:TUNING_QUERIES])
    return tuning, QuerySet("ToolE, held out", tools, queries[TUNING_QUERIES:])


def load_mcp_catalogs(directory):
    """Load the project's own queries. The word ranker was tuned on half of them, so its recall is overestimated."""
    tools = []
    for path in sorted(directory.glob("*.json")):
        for tool in json.loads(path.read_text(encoding="utf-8"))["tools"]:
            name = tool["name"]
            tools.append(Definition(name, name, tool.get("description", ""), tool["inputSchema"], group=path.stem))
    queries = yaml.safe_load(Path(__file__).with_name("search_queries.yaml").read_text(encoding="utf-8"))
    return QuerySet("MCP tools, our own model-labelled queries", tuple(tools), list(queries.items()))


def run_queries(ranker, query_set):
    """Return the top-5 recall, and the CPU milliseconds of each search. The first search builds the index."""
    names = {tool.name for tool in query_set.tools}
    hit_count, times = 0, []
    for query, expected_names in query_set.queries:
        start = time.process_time()
        hits = find_best_matches(ranker, query, query_set.tools, names)
        times.append(1000 * (time.process_time() - start))
        if any(name in hits for name in expected_names):
            hit_count += 1
    return hit_count / len(query_set.queries), times


def print_recall(rankers, query_set):
    print(f"{query_set.label}: {len(query_set.queries):,} queries on {len(query_set.tools)} tools")
    recalls = {}
    for label, ranker in rankers.items():
        recall, times = run_queries(ranker, query_set)
        margin = 1.96 * (recall * (1 - recall) / len(times)) ** 0.5
        print(f"  {label:20} top-5 recall {recall:.1%} +/- {margin:.1%}, median {statistics.median(times):.2f} ms")
        recalls[label] = recall
    return recalls


def print_scaling(query_set):
    print("The word ranker on larger pools, in CPU time")
    for size in (1_000, 10_000, 50_000):
        originals = (query_set.tools[n % len(query_set.tools)] for n in range(size))
        copies = tuple(replace(tool, name=f"{tool.name}_{n}") for n, tool in enumerate(originals))
        _, (first, *times) = run_queries(WordRanker(), replace(query_set, tools=copies))
        median, worst = statistics.median(times), max(times)
        print(f"  {size:6,} tools: median {median:.2f} ms, worst {worst:.1f} ms; index {first / 1000:.2f} s, once")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=DATA_DIRECTORY, help="the directory with retrieval/toole.json and catalogs/"
    )
    parser.add_argument("--embeddings", action="store_true", help="also measure examples/tool_search_embeddings.py")
    parser.add_argument("--tune", action="store_true", help="try that example's word weights on the tuning queries")
    arguments = parser.parse_args()
    if not (arguments.data / "retrieval/toole.json").is_file():
        sys.exit("Set --data to the directory that contains retrieval/toole.json and catalogs/.")
    tuning, held_out = load_toole(arguments.data / "retrieval/toole.json")

    rankers = {"words": WordRanker()}
    if arguments.embeddings or arguments.tune:
        sys.path.append(str(ROOT / "examples"))
        from tool_search_embeddings import FusedRanker, MiniLM

        model = MiniLM()
        if arguments.tune:
            embed = functools.cache(model)
            print_recall({f"word weight {weight}": FusedRanker(embed, weight) for weight in WORD_WEIGHTS}, tuning)
            return
        rankers["embeddings"] = FusedRanker(model, word_weight=0)
        rankers["fused"] = FusedRanker(model)

    recalls = print_recall(rankers, held_out)
    if "fused" in recalls:
        print(f"  The target for fused is {RECALL_TARGET:.0%}: {format_verdict(recalls['fused'] >= RECALL_TARGET)}")
    print(f"  {CREDIT}")
    own = load_mcp_catalogs(arguments.data / "catalogs")
    print_recall(rankers, own)
    print_scaling(own)


if __name__ == "__main__":
    main()
