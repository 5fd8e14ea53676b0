"""Tool search: ranks the findable tools against the model's query."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from harness.model.errors import ConfigError
from harness.model.messages import Definition
from harness.model.schemas import nodes

Ranker = Callable[[str, Sequence[Definition]], Iterable[str]]
"""A function of a query and the findable tools that returns matching names in descending order of relevance.

It receives the same tuple object until the pool changes, so it can cache an index.
"""

MAX_SEARCH_RESULTS = 5
MAX_QUERY_WORDS = 64

# Camel case is also a word boundary, so "createIssue" is two terms.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_STOP_WORDS = frozenset(
    _WORD.findall("a an and are as at be by for from i in into is it me my of on or that the this to with")
)

# Synonym groups for query expansion, one group in each string.
_SYNONYMS = (
    "create make new add",
    "get read show view fetch retrieve",
    "search find lookup query",
    "delete remove clear",
    "update edit change modify set",
    "run execute trigger",
    "send post",
    "write save",
    "directory folder",
    "repository repo",
    "issue bug ticket",
    "user people person",
    "image picture photo",
)
_SYNONYM_WEIGHT = 0.5

# The weight of a term in a tool's name, description and parameters.
_FIELD_WEIGHTS = (3.0, 1.0, 0.3)
# BM25's k1 and b: term frequency saturation and document length normalization.
_SATURATION = 1.2
_LENGTH_PENALTY = 0.5


def find_best_matches(ranker: Ranker, query: str, tools: Sequence[Definition], allowed: Container[str]) -> list[str]:
    """Return the first `MAX_SEARCH_RESULTS` distinct names from `ranker` that are in `allowed`."""
    ranked = ranker(query, tools)
    if isinstance(ranked, str) or not isinstance(ranked, Iterable):
        raise ConfigError(f"A ranker must return tool names as an iterable, not a {type(ranked).__name__}.")
    matches: list[str] = []
    for name in ranked:
        if not isinstance(name, str):
            raise ConfigError(f"A ranker must return tool names, but its result contains a {type(name).__name__}.")
        if name in allowed and name not in matches:
            matches.append(name)
        if len(matches) == MAX_SEARCH_RESULTS:
            break
    return matches


class WordRanker:
    """The built-in ranker: a BM25 keyword search over each tool's name, description and parameters."""

    def __init__(self) -> None:
        self._index = _InvertedIndex(())

    def __call__(self, query: str, tools: Sequence[Definition]) -> list[str]:
        """Rank tools by relevance.

        Args:
            query: The search query.
            tools: The tools to search. Pass the same tuple object to reuse the index.

        Returns:
            The names of the tools that share a term with `query`, in descending order of score.
        """
        scores = self.scores(query, tools)
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def scores(self, query: str, tools: Sequence[Definition]) -> dict[str, float]:
        """Compute the BM25 score of each matching tool.

        Args:
            query: The search query.
            tools: The tools to search. Pass the same tuple object to reuse the index.

        Returns:
            A positive score by name, for each tool that shares a term with `query`.
        """
        index = self._index  # Read once, since another thread may replace the index.
        tools = tuple(tools)
        if tools is not index.tools:
            index = self._index = _InvertedIndex(tools)
        return index.compute_scores(query)


class _InvertedIndex:
    """Maps each term to the tools that contain it, with the term's saturated frequency in each."""

    def __init__(self, tools: Iterable[Definition]) -> None:
        self.tools = tuple(tools)
        self._postings: dict[str, list[tuple[str, float]]] = {}
        fields = [_tokenize_fields(tool) for tool in self.tools]
        mean_lengths = [sum(map(len, column)) / len(fields) for column in zip(*fields, strict=True)]
        for tool, tool_fields in zip(self.tools, fields, strict=True):
            for term, count in _compute_weighted_counts(tool_fields, mean_lengths).items():
                term_score = count / (count + _SATURATION)
                self._postings.setdefault(term, []).append((tool.name, term_score))

    def compute_scores(self, query: str) -> dict[str, float]:
        """Return the BM25 score of each tool that shares a term with `query`, by name."""
        scores: defaultdict[str, float] = defaultdict(float)
        for term, weight in _expand_query(query).items():
            postings = self._postings.get(term, ())
            inverse_frequency = math.log(1 + (len(self.tools) - len(postings) + 0.5) / (len(postings) + 0.5))
            for name, term_score in postings:
                scores[name] += weight * inverse_frequency * term_score
        return dict(scores)


def _tokenize_fields(tool: Definition) -> tuple[list[str], list[str], list[str]]:
    """Return the terms of the name of `tool`, of its toolset and description, and of its parameters."""
    parameters = []
    for node in nodes(tool.parameters):
        parameters.append(f"{node.get('description', '')} {node.get('enum', '')}")
        parameters.extend(node.get("properties", ()))
    return (
        _tokenize_text(tool.name),
        _tokenize_text(f"{tool.group or ''} {tool.description}"),
        _tokenize_text(" ".join(parameters)),
    )


def _compute_weighted_counts(fields: Sequence[list[str]], mean_lengths: Sequence[float]) -> dict[str, float]:
    counts: defaultdict[str, float] = defaultdict(float)
    for terms, weight, mean_length in zip(fields, _FIELD_WEIGHTS, mean_lengths, strict=True):
        if not terms:
            continue
        penalty = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(terms) / mean_length
        for term in terms:
            counts[term] += weight / penalty
    return counts


def _expand_query(query: str) -> dict[str, float]:
    """Return the terms of `query` with weight 1, and their synonyms with `_SYNONYM_WEIGHT`."""
    query_terms = _tokenize_text(query)[:MAX_QUERY_WORDS]
    weights: dict[str, float] = {}
    for line in _SYNONYMS:
        synonyms = _tokenize_text(line)
        if any(term in query_terms for term in synonyms):
            weights |= dict.fromkeys(synonyms, _SYNONYM_WEIGHT)
    return weights | dict.fromkeys(query_terms, 1.0)


def _tokenize_text(text: str) -> list[str]:
    words = map(str.lower, _WORD.findall(text))
    return [_stem_word(word) for word in words if word not in _STOP_WORDS]


@functools.lru_cache(maxsize=2**16)
def _stem_word(word: str) -> str:
    """Strip common English suffixes, so that "creates", "created" and "creating" have the same stem."""
    word = re.sub(r"(?<=..)ies$", "y", word)
    word = re.sub(r"(?<=...)(ing|ed|(?<!s)s)$", "", word)
    return re.sub(r"(?<=...)e$", "", word)
