"""Splits a system prompt into stable text, which stays in the cached prefix, and varying text, which follows it.

A system prompt is a sequence of texts, one for each block or message. Every split is lossless: each paragraph is in
exactly one of the two parts, and only headings are repeated. Layouts and outlines contain hashes and no text.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from harness.planning.pricing.cost_model import PriceRatios

MAX_PARAGRAPHS = 2000
"""Prompts with more paragraphs are not compared, since the comparison is quadratic in the worst case."""
MAX_LAYOUT_RULES = 32
MAX_NUMERIC_LINE_LENGTH = 300
MAX_SHORT_PARAGRAPH_LENGTH = 400
"""A paragraph of up to this many characters is moved together with a numeric line in it."""
MIN_DIVISIBLE_PARAGRAPH_LENGTH = 1000
"""From this length on, each line of a paragraph that starts a sentence is treated as a new paragraph."""
NEGLIGIBLE_TOKENS = 32
NEGLIGIBLE_PROMPT_RATIO = 0.002
"""Text within this ratio of the prompt plus NEGLIGIBLE_TOKENS is moved at its first change, since little is at risk."""
FREQUENT_CHANGE_INTERVAL = 2
"""Text is also moved at its first change if that comes within this number of requests."""
_MAX_CACHED_LENGTH = 4096

_CALENDAR_WORDS = (
    r"Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|Oct(ober)?|Nov(ember)?"
    r"|Dec(ember)?|Mon(day)?|Tue(s|sday)?|Wed(nesday)?|Thu(rs|rsday)?|Fri(day)?|Sat(urday)?|Sun(day)?|AM|PM|am|pm"
)
_DIGIT_PATTERN = re.compile(r"\d")
_NUMERIC_PATTERN = re.compile(rf"\d+([.,]\d+)*(st|nd|rd|th)?|\b({_CALENDAR_WORDS})\b")
_HEADING_PATTERN = re.compile(r"#{1,6} \S.{0,200}")
_TAG_PATTERN = re.compile(r"<(/?)([\w-]+)( [^<>]{0,200})?>")


@dataclass(frozen=True, slots=True)
class SystemLayout:
    """The rules that select the varying text of a system prompt. `SystemLayout()` selects none.

    Attributes:
        numeric_lines: The template hashes of the lines in which only a date, time or number varies.
        regions: For each varying region, the template hashes of the paragraphs before and after it. An empty hash
            represents the start or the end of the prompt.
    """

    numeric_lines: tuple[str, ...] = ()
    regions: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.numeric_lines or self.regions)

    def merge(self, other: "SystemLayout") -> "SystemLayout":
        """Return the rules of both layouts. Past MAX_LAYOUT_RULES of one kind, the oldest are discarded."""
        numeric_lines = tuple(dict.fromkeys(self.numeric_lines + other.numeric_lines))
        regions = tuple(dict.fromkeys(self.regions + other.regions))
        return SystemLayout(numeric_lines[-MAX_LAYOUT_RULES:], regions[-MAX_LAYOUT_RULES:])


@dataclass(frozen=True, slots=True)
class SystemOutline:
    """The hashes of a system prompt that `find_varying_text` compares with a later version.

    Attributes:
        paragraphs: For each paragraph, the hash of its template and the hash of its text without numeric lines.
        numeric_lines: The hash of each numeric line, keyed by the hash of its template.
    """

    paragraphs: tuple[tuple[str, str], ...]
    numeric_lines: dict[str, str]


class SystemSplit(NamedTuple):
    """A system prompt after a layout is applied.

    Attributes:
        stable: The remainder of each text, which can be empty.
        moved: The varying paragraphs, each after its heading.
        prefix_length: The number of characters before the first moved one.
    """

    stable: tuple[str, ...]
    moved: str = ""
    prefix_length: int = 0


class _Paragraph(NamedTuple):
    text_index: int
    text: str
    """Includes the whitespace that follows the paragraph."""
    heading: str
    template: str
    numeric_lines: tuple[tuple[str, str], ...]
    """The template hash and the text of each short line that contains a digit."""


def build_outline(texts: Sequence[str]) -> SystemOutline:
    """Return the outline of the system prompt `texts`."""
    paragraphs = _parse_paragraphs(tuple(texts))
    lines = [pair for paragraph in paragraphs for pair in paragraph.numeric_lines]
    counts = Counter(template for template, _ in lines)
    unique_lines = {template: line for template, line in lines if counts[template] == 1}
    hashes = []
    for paragraph in paragraphs:
        numeric_lines = [line for template, line in paragraph.numeric_lines if template in unique_lines]
        hashes.append((paragraph.template, _hash_text(_remove_lines(paragraph.text, numeric_lines))))
    return SystemOutline(tuple(hashes), {template: _hash_text(line) for template, line in unique_lines.items()})


def find_varying_text(previous: SystemOutline, current: SystemOutline) -> SystemLayout:
    """Classify the differences between two versions of a system prompt.

    Returns:
        The rules under which both versions have the same stable text.
    """
    numeric_lines = tuple(
        template
        for template, digest in current.numeric_lines.items()
        if previous.numeric_lines.get(template, digest) != digest
    )
    old, new = previous.paragraphs, current.paragraphs
    if old == new:
        return SystemLayout(numeric_lines)
    if max(len(old), len(new)) > MAX_PARAGRAPHS:
        return SystemLayout(numeric_lines, (("", ""),))

    # Only a paragraph that occurs once in each version can delimit a region.
    old_counts, new_counts = (Counter(template for template, _ in version) for version in (old, new))
    regions, old_start, new_start, start_anchor = [], 0, 0, ""
    for match in SequenceMatcher(None, old, new).get_matching_blocks():
        for old_index, new_index in zip(range(match.a, match.a + match.size), range(match.b, len(new)), strict=False):
            anchor = new[new_index][0]
            if old_counts[anchor] == new_counts[anchor] == 1:
                if old[old_start:old_index] != new[new_start:new_index]:
                    regions.append((start_anchor, anchor))
                old_start, new_start, start_anchor = old_index + 1, new_index + 1, anchor
    if old[old_start:] != new[new_start:]:
        regions.append((start_anchor, ""))
    return SystemLayout(numeric_lines, tuple(regions))


def select_rules(texts: Sequence[str], layout: SystemLayout) -> SystemLayout:
    """Return the rules of `layout` that match the system prompt `texts`."""
    paragraphs = _parse_paragraphs(tuple(texts))
    lines = {template for paragraph in paragraphs for template, _ in paragraph.numeric_lines}
    anchors = {"", *(paragraph.template for paragraph in paragraphs)}
    return SystemLayout(
        tuple(template for template in layout.numeric_lines if template in lines),
        tuple(region for region in layout.regions if anchors.issuperset(region)),
    )


def split_system_prompt(texts: Sequence[str], layout: SystemLayout, *, lines_only: bool = False) -> SystemSplit:
    """Apply `layout` to the system prompt `texts`.

    Args:
        texts: The text of each block or message of the system prompt.
        layout: The rules that select the varying text.
        lines_only: Whether to move only numeric lines, for a model on which moved text loses system authority.
    """
    if not layout:
        return SystemSplit(tuple(texts))
    paragraphs = _parse_paragraphs(tuple(texts))
    moved_indexes = set() if lines_only else _find_region_indexes(paragraphs, layout)
    stable: list[list[str]] = [[] for _ in texts]
    sections: list[tuple[str, list[str]]] = []
    prefix_length, last_moved_index = 0, -2
    for index, paragraph in enumerate(paragraphs):
        lines = [line for template, line in paragraph.numeric_lines if template in layout.numeric_lines]
        is_short = not lines_only and len(paragraph.text) <= MAX_SHORT_PARAGRAPH_LENGTH
        if index in moved_indexes or (lines and is_short):
            if index != last_moved_index + 1:
                sections.append((paragraph.heading, []))
            elif paragraph.text_index != paragraphs[last_moved_index].text_index:
                sections[-1][1].append("\n\n")
            sections[-1][1].append(paragraph.text)
            last_moved_index = index
        elif lines:
            sections.append((paragraph.heading, [f"{line}\n" for line in lines]))
            stable[paragraph.text_index].append(_remove_lines(paragraph.text, lines))
        else:
            stable[paragraph.text_index].append(paragraph.text)
            prefix_length += 0 if sections else len(paragraph.text)
    moved = "\n\n".join(_format_section(heading, "".join(parts).strip()) for heading, parts in sections)
    return SystemSplit(tuple("".join(parts).rstrip() for parts in stable), moved, prefix_length)


def is_move_cost_effective(moved_tokens: float, prompt_tokens: float, interval: float, ratios: PriceRatios) -> bool:
    """Return whether moving text costs less than rewriting the prompt whenever that text changes.

    Args:
        moved_tokens: The size of the text, which is billed uncached in every request once it is moved.
        prompt_tokens: The size of the prompt that a change invalidates.
        interval: The number of requests from one change to the next.
        ratios: The model's prices.
    """
    return moved_tokens * (1 - ratios.read) * interval < (prompt_tokens - moved_tokens) * (ratios.write - ratios.read)


def is_worth_moving(
    moved_tokens: float, prompt_tokens: float, interval: float, ratios: PriceRatios, *, has_changed_before: bool
) -> bool:
    """Return whether text that has just changed is likely to change again, and `is_move_cost_effective` for it."""
    is_likely_to_recur = has_changed_before or interval <= FREQUENT_CHANGE_INTERVAL
    is_negligible = moved_tokens <= NEGLIGIBLE_TOKENS + NEGLIGIBLE_PROMPT_RATIO * prompt_tokens
    return (is_likely_to_recur or is_negligible) and is_move_cost_effective(
        moved_tokens, prompt_tokens, interval, ratios
    )


def _find_region_indexes(paragraphs: Sequence[_Paragraph], layout: SystemLayout) -> set[int]:
    index_by_template = {paragraph.template: index for index, paragraph in enumerate(paragraphs)}
    indexes: set[int] = set()
    for before, after in layout.regions:
        start = index_by_template.get(before) if before else -1
        end = index_by_template.get(after) if after else len(paragraphs)
        if start is not None and end is not None:
            indexes.update(range(start + 1, end))
    return indexes


def _format_section(heading: str, text: str) -> str:
    if tag := _TAG_PATTERN.fullmatch(heading):
        return f"{heading}\n{text}" if f"</{tag[2]}>" in text else f"{heading}\n{text}\n</{tag[2]}>"
    return f"{heading}\n{text}" if heading else text


@lru_cache(maxsize=4)
def _parse_paragraphs(texts: tuple[str, ...]) -> tuple[_Paragraph, ...]:
    paragraphs = []
    for text_index, text in enumerate(texts):
        headings = [""]  # The current Markdown heading, followed by one entry for each open XML tag.
        for paragraph in _split_paragraphs(text):
            content = paragraph.strip()
            tag, is_heading = _TAG_PATTERN.fullmatch(content), _HEADING_PATTERN.fullmatch(content)
            heading = "" if is_heading or (tag and not tag[1]) else headings[-1]
            analyze = _analyze_cached_paragraph if len(paragraph) <= _MAX_CACHED_LENGTH else _analyze_paragraph
            paragraphs.append(_Paragraph(text_index, paragraph, heading, *analyze(paragraph)))
            if is_heading:
                headings[-1] = content
            elif tag and not tag[1]:
                headings.append(content)
            elif tag and len(headings) > 1:
                headings.pop()
    return tuple(paragraphs)


def _split_paragraphs(text: str) -> Iterator[str]:
    """Yield the paragraphs of `text`. A heading or a lone XML tag is a paragraph. A code block is never divided."""
    for group in _group_lines(text):
        start = 0
        if sum(map(len, group)) >= MIN_DIVISIBLE_PARAGRAPH_LENGTH and not any("```" in line for line in group):
            for index in range(1, len(group)):
                if group[index][0].isupper() and not group[index - 1].rstrip().endswith((":", ",")):
                    yield "".join(group[start:index])
                    start = index
        yield "".join(group[start:])


def _group_lines(text: str) -> Iterator[list[str]]:
    group: list[str] = []
    is_in_code_block = is_complete = has_content = False
    for line in text.splitlines(keepends=True):
        content = line.strip()
        is_delimiter = not is_in_code_block and bool(
            _HEADING_PATTERN.fullmatch(content) or _TAG_PATTERN.fullmatch(content)
        )
        if content and has_content and (is_complete or is_delimiter):
            yield group
            group = []
        group.append(line)
        has_content = has_content or bool(content)
        is_in_code_block ^= content.count("```") % 2 == 1
        is_complete = not is_in_code_block and (is_delimiter or not content)
    if group:
        yield group


def _analyze_paragraph(text: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """Return the values of `_Paragraph.template` and `_Paragraph.numeric_lines` for `text`."""
    lines = [line for line in text.splitlines() if len(line) <= MAX_NUMERIC_LINE_LENGTH and _DIGIT_PATTERN.search(line)]
    return _hash_template(text.strip()), tuple((_hash_template(line), line) for line in lines)


_analyze_cached_paragraph = lru_cache(maxsize=4096)(_analyze_paragraph)


def _remove_lines(paragraph: str, lines: list[str]) -> str:
    if not lines:
        return paragraph
    removed_lines, all_lines = set(lines), paragraph.splitlines(keepends=True)
    remainder = "".join(line for line in all_lines if line.splitlines()[0] not in removed_lines)
    return remainder if remainder.strip() else ""


def _hash_template(text: str) -> str:
    """Return a hash of `text` that ignores the dates, times and numbers in each line that contains a digit."""
    if not _DIGIT_PATTERN.search(text):
        return _hash_text(text)
    lines = (_NUMERIC_PATTERN.sub("0", line) if _DIGIT_PATTERN.search(line) else line for line in text.splitlines())
    return _hash_text("\n".join(lines))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="surrogatepass")).hexdigest()[:12]
