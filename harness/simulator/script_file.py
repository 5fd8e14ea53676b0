"""The schema of a `harness simulate --script` file."""

from __future__ import annotations

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, model_validator

from .script import Call, Fault, Reply


class ScriptEntry(BaseModel):
    """One list item of a script file: a string, the fields of a `Reply`, or a `fault`."""

    model_config = ConfigDict(extra="forbid")

    text: str = ""
    calls: list[Call] = []
    thinking: str | None = None
    thinking_tokens: NonNegativeInt = 0
    stop: str | None = None
    hosted: list[str] = []
    fault: Fault | None = None

    @model_validator(mode="before")
    @classmethod
    def _wrap_plain_text(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"text": value}

    @model_validator(mode="after")
    def _check_fault_is_exclusive(self) -> Self:
        if self.fault and len(self.model_fields_set) > 1:
            raise ValueError("'fault' cannot be combined with other keys; move the reply to a separate entry")
        return self

    def to_outcome(self) -> Reply | Fault:
        """Return the entry as an item for `Simulator.script`."""
        if self.fault:
            return self.fault
        return Reply(self.text, self.calls, self.thinking, self.thinking_tokens, self.stop, self.hosted)
