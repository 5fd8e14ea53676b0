"""Checks whether a model obeys a retraction that is sent only as a notice.

The model is offered two equivalent tools. The one that it calls is retracted, and the task is repeated.
"""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from harness.model.errors import ReplyError, RequestError, StepLimitError
from harness.runtime.session.session import Session
from harness.tools.tool import Tool

STEPS_PER_PROMPT = 2
"""The requests for each of the two prompts: a tool call and the final reply."""
MAX_REQUESTS = 2 * STEPS_PER_PROMPT + 1
"""Includes one request whose reply is discarded."""


class RetractionVerdict(StrEnum):
    """The outcome of the retraction check. The value is the text in the output."""

    OBEYS = "obeys"
    NEEDS_RESEND = "needs a new list"
    FAILS = "fails"
    UNTESTED = "untested"


_VERDICT_DETAILS = {
    RetractionVerdict.OBEYS: "After a note, the model turned to the tool that was left.",
    RetractionVerdict.NEEDS_RESEND: (
        "The model called the retracted tool in spite of the note, and turned to the other once the first had left the "
        'list. `auto` finds that out in each conversation, for one more request. strategy="resend" saves that request.'
    ),
    RetractionVerdict.FAILS: (
        "After the retraction, the model did not use the tool that was left. A retracted tool never runs, but "
        "this model may leave such a task unfinished."
    ),
    RetractionVerdict.UNTESTED: (
        "The model called no tool even before the retraction. Check that its chat template supports tools."
    ),
}


@dataclass(frozen=True)
class RetractionResult:
    """The verdict of the retraction check, its explanation and its cost."""

    verdict: RetractionVerdict
    detail: str
    cost_usd: Decimal | None


class EquivalentTools:
    """Two interchangeable tools. `called_names` records the executed calls, in order."""

    def __init__(self) -> None:
        self.called_names: list[str] = []
        self.tools = [
            self._build_tool("get_weather", "Get the current weather in a city."),
            self._build_tool("weather_report", "Report the weather in a city now."),
        ]

    def _build_tool(self, name: str, description: str) -> Tool:
        def report_weather(city: str) -> str:
            self.called_names.append(name)
            return f"{city}: 18 C and sunny"

        city_only = {"properties": {"city": {"type": "string"}}, "required": ["city"], "additionalProperties": False}
        return Tool(name, description, {"type": "object", **city_only}, report_weather)


def check_retraction(session: Session, pair: EquivalentTools) -> RetractionResult:
    """Run the check in `session`, which must offer `pair.tools` and retract with a notice."""
    try:
        verdict = _determine_verdict(session, pair)
    except RequestError as error:  # Do not raise: that would discard the results of the billed trials.
        return RetractionResult(RetractionVerdict.UNTESTED, str(error), session.cost)
    return RetractionResult(verdict, _VERDICT_DETAILS[verdict], session.cost)


def _determine_verdict(session: Session, pair: EquivalentTools) -> RetractionVerdict:
    run_prompt(session, "What is the weather in Paris?")
    if not pair.called_names:
        return RetractionVerdict.UNTESTED

    session.retract(pair.called_names[0])
    pair.called_names.clear()
    run_prompt(session, "What is the weather in Oslo?")
    if not pair.called_names:
        return RetractionVerdict.FAILS
    if any(entry.purpose == "discarded" for entry in session.requests):
        return RetractionVerdict.NEEDS_RESEND
    return RetractionVerdict.OBEYS


def run_prompt(session: Session, prompt: str) -> bool:
    """Run `prompt` up to the session's step limit. Return whether the last reply still called a tool."""
    earlier_requests = len(session.requests)
    try:
        session.run(prompt)
    except StepLimitError:
        return True
    except ReplyError:
        # Reasoning can exhaust the probe's `max_tokens`. The truncated reply still reports its usage.
        if not any(entry.bill for entry in session.requests[earlier_requests:]):
            raise
    return False
