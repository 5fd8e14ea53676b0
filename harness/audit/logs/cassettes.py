"""Splits a YAML cassette into interactions, in the layouts of vcrpy, pydantic-ai, LangChain and Ruby's VCR."""

import base64
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from harness.audit.logs.expansion import CHUNK_SIZE, MAX_ENTRY_SIZE, ExpansionBudget
from harness.model.errors import ConfigError, LimitError
from harness.providers.logged_request import LogLocation

LIST_KEYS = ("interactions", "http_interactions", "requests", "responses")
_NODE_SIZE = 32
"""The size that each node adds to its entry, so that aliases of empty collections count towards the limit."""
_MAX_NUMBER_LENGTH = 32
_CONSTANTS = {"null": None, "~": None, "": None, "true": True, "false": False}


class CassetteReader:
    """Builds values from the parser's events, since `yaml.load` would hold all interactions in memory."""

    def __init__(self, read_text: Callable[[int], str], file_name: str, budget: ExpansionBudget) -> None:
        self._read_text = read_text
        self._budget = budget
        self.location = LogLocation(file_name, 1)
        """The start of the current entry."""
        self._entry_size = 0
        self._unparsed_size = 0
        self._anchors: dict[str, tuple[object, int]] = {}
        self._events: Iterator[Any] = yaml.parse(self, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def read(self, size: int = CHUNK_SIZE, /) -> str:
        """Return input for the YAML parser. The size limit is checked here too, since the parser buffers scalars."""
        text = self._read_text(size)
        self._unparsed_size += len(text)
        self._check_size(self._unparsed_size)
        return text

    def read_interactions(self) -> Iterator[tuple[int, object]]:
        """Yield each interaction with its line. LangChain lists all the requests, and then all the responses."""
        unpaired: dict[str, deque[tuple[int, object]]] = {"requests": deque(), "responses": deque()}
        try:
            for key, value in self._read_items():
                if key in unpaired:
                    unpaired[key].append((self.location.line, value))
                else:
                    yield self.location.line, value
                if all(unpaired.values()):
                    (line, request), (_, response) = (queue.popleft() for queue in unpaired.values())
                    yield line, {"request": request, "response": response}
        except yaml.YAMLError:  # PyYAML's message quotes the line, which may contain an API key.
            file_name, line = self.location
            raise ConfigError(f"{file_name} is not valid YAML, at or after line {line}. Record it again.") from None
        for line, request in unpaired["requests"]:
            yield line, {"request": request, "response": None}
        for line, response in unpaired["responses"]:
            yield line, {"request": {"method": "POST", "uri": None}, "response": response}

    def _read_items(self) -> Iterator[tuple[object, object]]:
        """Yield each item of each top-level list, with the list's key."""
        for event in self._events:
            if not isinstance(event, yaml.MappingStartEvent):
                continue
            for key_event in self._read_children():
                key = self._read_entry(key_event)
                value_event = next(self._events)
                if key in LIST_KEYS and isinstance(value_event, yaml.SequenceStartEvent):
                    yield from ((key, self._read_entry(item_event)) for item_event in self._read_children())
                else:
                    self._read_entry(value_event)

    def _read_children(self) -> Iterator[Any]:
        """Yield the first event of each child of the open collection."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _read_entry(self, event: Any) -> object:
        self.location = self.location._replace(line=event.start_mark.line + 1)
        self._entry_size = self._unparsed_size = 0
        return self._read_value(event)

    def _read_value(self, event: Any) -> object:
        if isinstance(event, yaml.AliasEvent):
            value, size = self._anchors.get(str(event.anchor), (None, 0))
            self._add_size(size)
            self._budget.consume_size(size)
            return value
        start_size = self._entry_size
        if isinstance(event, yaml.ScalarEvent):
            value = self._read_scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._read_value(child) for child in self._read_children()]
        else:
            value = {self._read_key(key): self._read_value(next(self._events)) for key in self._read_children()}
        self._add_size(_NODE_SIZE + (len(value) if isinstance(value, str | bytes) else 0))
        if event.anchor:
            self._anchors[event.anchor] = value, self._entry_size - start_size
        return value

    def _read_key(self, event: Any) -> str:
        key = self._read_value(event)
        if isinstance(key, list | dict):
            raise yaml.YAMLError
        return str(event.value if isinstance(event, yaml.ScalarEvent) else key)

    def _read_scalar(self, event: yaml.ScalarEvent) -> object:
        """Only JSON's types and binary data are resolved, so a date stays a string."""
        text = str(event.value)
        if str(event.tag).endswith("binary"):
            with suppress(ValueError):
                return self._budget.decompress_body(base64.b64decode(text))
        if event.style or len(text) > _MAX_NUMBER_LENGTH:
            return text
        if text.removeprefix("-")[:1].isdigit() and "_" not in text:
            for parse_number in (int, float):
                with suppress(ValueError):
                    return parse_number(text)
        return _CONSTANTS.get(text, text)

    def _add_size(self, size: int) -> None:
        self._entry_size += size
        self._check_size(self._entry_size)

    def _check_size(self, size: int) -> None:
        if size > MAX_ENTRY_SIZE:
            raise LimitError(
                f"{self.location}, starts an entry over the limit of {MAX_ENTRY_SIZE:,} characters, aliases included."
            )
