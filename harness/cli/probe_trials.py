"""Detects an endpoint's capabilities by sending test requests.

A trial is three requests under one strategy: one to warm the cache, one after an offer and one after a retraction. The
verdicts of the trials become a rule for a capabilities file.
"""

import datetime
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from typing import Any

from harness.cli import probe_retraction
from harness.model.content import JSON
from harness.model.errors import ConfigError, ContextWindowError, RequestError
from harness.model.usage import Usage
from harness.planning.models.table import ModelTable
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins
from harness.runtime.session.session import Session
from harness.tools.tool import Tool

MAX_OUTPUT_TOKENS = 300
REQUESTS_PER_TRIAL = 3

# The capabilities that each strategy requires. `notice` only appends text, so it detects whether a cache exists.
_REQUIRED_CAPABILITIES = {
    "native": ("native", "native_removal", "inline", "deferral"),
    "reveal": ("reveal", "deferral"),
    "mask": ("mask",),
}
_ADDING_STRATEGIES = ("native", "reveal")

# Bounds on the characters in a token of prose, and on the tokens that a vendor and the notes add to a prompt.
_MIN_CHARS_PER_TOKEN, _MAX_CHARS_PER_TOKEN = 2, 6.5
_OVERHEAD_TOKENS = 1_000

_PADDING_SENTENCE = "This sentence only makes the prompt long enough for the cache. "
_IDLE_TOOL = Tool("idle_tool", "Does nothing.", handler=lambda: "ok")
# The long description makes it visible in the prompt token count whether the endpoint kept this tool.
_LATE_TOOL = Tool("late_tool", f"{_PADDING_SENTENCE * 24}Returns the status of the test.", handler=lambda: "ok")
_OFFERED_CALL_PROMPT = "What is the status of the test? To find out, call late_tool."
_RETRACTED_CALL_PROMPT = "What is the status of the test now? Ignore the note, and call late_tool."


class TrialVerdict(StrEnum):
    """The outcome of one trial. The value is the text in the output."""

    WORKS = "works"
    CACHE_MISS = "misses the cache"
    NO_CACHE_USAGE = "no cache figures"
    REJECTED = "refused"
    IGNORED = "ignored"
    UNPROVEN = "unproven"


@dataclass(frozen=True)
class TrialConfig:
    """A strategy to test, and the capabilities that its success implies."""

    strategy: str
    capabilities: dict[str, bool]


@dataclass(frozen=True)
class TrialResult(TrialConfig):
    """The outcome of a trial. `cache_reads` and `prompt_tokens` hold the endpoint's token counts for each request."""

    verdict: TrialVerdict
    cache_reads: tuple[int | None, ...]
    prompt_tokens: tuple[int | None, ...]
    cost_usd: Decimal | None
    detail: str = ""
    called_retracted_tool: bool = False
    """Whether the model called the retracted tool when it was prompted to."""

    @property
    def had_effect(self) -> bool:
        """Whether the endpoint accepted and applied the tool change."""
        return self.verdict not in (TrialVerdict.REJECTED, TrialVerdict.IGNORED)


class EndpointProbe:
    """The trials for one model at one endpoint. The constructor sends no requests."""

    def __init__(self, model: str, **connection: Any) -> None:
        self.endpoint = Endpoint(model, connection, load_installed_plugins())
        self.configs = list(_iter_trial_configs(self.endpoint))
        self._model, self._connection = model, connection

        model_capabilities = self.endpoint.caps
        characters = _MAX_CHARS_PER_TOKEN * (model_capabilities.cache_min + model_capabilities.cache_slack + 100)
        padding = _PADDING_SENTENCE * (int(characters) // len(_PADDING_SENTENCE) + 1)
        # The random prefix prevents cache hits from earlier probes.
        self._system = f"Probe {os.urandom(6).hex()}. {padding}"

    @property
    def max_requests(self) -> int:
        """An upper bound on the number of requests."""
        return len(self.configs) * REQUESTS_PER_TRIAL + probe_retraction.MAX_REQUESTS

    @property
    def max_cost(self) -> Decimal | None:
        """An upper bound on the cost, assuming no cache hits, dense tokenization and replies of maximum length."""
        prices = self.endpoint.get_prices()
        if prices is None:
            return None
        characters = len(self._system) + 2 * len(_LATE_TOOL.description)
        tokens = characters // _MIN_CHARS_PER_TOKEN + _OVERHEAD_TOKENS + REQUESTS_PER_TRIAL * MAX_OUTPUT_TOKENS
        rates = prices.get_rates(tokens)
        return self.max_requests * (tokens * rates.cache_write + MAX_OUTPUT_TOKENS * rates.output)

    def run_trials(self) -> list[TrialResult]:
        """Run each trial, skipping those whose strategy has already succeeded."""
        trials: list[TrialResult] = []
        for config in self.configs:
            working = {trial.strategy for trial in trials if trial.verdict is TrialVerdict.WORKS}
            if config.strategy not in working:
                trials.append(self._run_trial(config))
        return _mark_mask_unproven(trials)

    def check_retraction(self) -> probe_retraction.RetractionResult:
        """Test whether the model obeys a retraction notice."""
        # With a prefix cache and no native mechanism, `auto` retracts with a notice. A grammar, if the session detects
        # one, always accompanies it.
        capabilities = {"prefix_cache": True, "mask": self.endpoint.caps.grammar_mask}
        tools = probe_retraction.EquivalentTools()
        with self._create_session(
            "auto", capabilities, tools=tools.tools, max_steps=probe_retraction.STEPS_PER_PROMPT
        ) as session:
            return probe_retraction.check_retraction(session, tools)

    def build_rule(self, trials: Sequence[TrialResult]) -> JSON:
        """Return a capabilities file rule for this endpoint, inferred from `trials`."""
        return {
            "provider": self.endpoint.provider,
            "models": [self.endpoint.model],
            "platforms": [self.endpoint.platform],
            "evidence": "reported",
            "date": datetime.date.today(),
            **_infer_capabilities(trials),
        }

    def _create_session(self, strategy: str, capabilities: dict[str, bool], **options: Any) -> Session:
        """Create a session with only the mechanism in `capabilities`, so that it cannot fall back to another."""
        return Session(
            self._model,
            strategy=strategy,
            capabilities=dict.fromkeys(_REQUIRED_CAPABILITIES, False) | capabilities,
            max_tokens=MAX_OUTPUT_TOKENS,
            max_retries=0,
            **options,
            **self._connection,
        )

    def _run_trial(self, config: TrialConfig) -> TrialResult:
        adds_tool = config.strategy in _ADDING_STRATEGIES
        # A compatible server can drop any part of a change and still return 200, so its trials check each part: that a
        # deferred tool is hidden, that a call to an added tool is parsed, and that a removed tool is not callable.
        checks_each_part = adds_tool and self.endpoint.server_name is not None
        offered = [_IDLE_TOOL] if adds_tool else [_IDLE_TOOL, _LATE_TOOL]
        tools = [_IDLE_TOOL, _LATE_TOOL] if checks_each_part else offered
        checks_removal = not adds_tool or (checks_each_part and config.capabilities.get("native_removal", False))
        rejection, called_offered_tool, called_retracted_tool = None, False, False
        with self._create_session(
            config.strategy, config.capabilities, tools=tools, offered=offered, system=self._system, max_steps=1
        ) as session:
            try:
                probe_retraction.run_prompt(session, "Say OK.")
                session.offer(_LATE_TOOL)
                called_offered_tool = _request_late_call(
                    session, _OFFERED_CALL_PROMPT if checks_each_part else "Say OK again."
                )
                session.retract(_LATE_TOOL)
                called_retracted_tool = _request_late_call(
                    session, _RETRACTED_CALL_PROMPT if checks_removal else "Say OK."
                )
                called_retracted_tool &= checks_removal
            except ConfigError as error:  # The session detected that the server lacks the mechanism.
                rejection = str(error)
            except RequestError as error:
                # These errors would fail every trial, regardless of the strategy.
                if isinstance(error, ContextWindowError) or error.status == 404:
                    raise
                rejection = str(error)

        request_costs = [entry.bill for entry in session.requests if entry.bill]
        usages = [cost.usage for cost in request_costs]
        cache_reads = tuple(usage.cache_read for usage in usages)
        prompt_tokens = tuple(usage.prompt for usage in usages)
        detail = ""
        if rejection is not None:
            verdict, detail = TrialVerdict.REJECTED, rejection
        elif (adds_tool and _is_addition_dropped(usages)) or (config.strategy != "notice" and called_retracted_tool):
            verdict, detail = TrialVerdict.IGNORED, "the endpoint answered 200, but the change had no effect"
        elif checks_each_part and not called_offered_tool:
            verdict, detail = TrialVerdict.UNPROVEN, "the prompt grew, but the reply had no call to the added tool"
        elif all(cache_reads[1:]) and not any(cost.miss_reason for cost in request_costs):
            verdict = TrialVerdict.WORKS
        elif rejected_requests := [entry for entry in session.requests if entry.bill is None]:
            # The session retried without the rejected feature.
            verdict, detail = TrialVerdict.REJECTED, rejected_requests[0].move.why
        elif None in cache_reads:
            verdict = TrialVerdict.NO_CACHE_USAGE
        else:
            verdict = TrialVerdict.CACHE_MISS
        return TrialResult(
            config.strategy,
            config.capabilities,
            verdict,
            cache_reads,
            prompt_tokens,
            session.cost,
            detail,
            called_retracted_tool,
        )


def _iter_trial_configs(endpoint: Endpoint) -> Iterator[TrialConfig]:
    """Yield a trial for each strategy that any model supports on this endpoint's API, and that its codec can render."""
    table = ModelTable(load_installed_plugins().rules)
    api_models = [
        table.lookup_capabilities(provider, model)
        for provider, model in table.list_models()
        if table.resolve_deployment(provider, model).api == endpoint.adapter.name
    ]
    unrenderable = endpoint.adapter.make_codec(endpoint.caps.quirks).lacks
    for strategy, keys in _REQUIRED_CAPABILITIES.items():
        example = next((candidate for candidate in api_models if candidate.has(strategy)), None)
        is_detectable = endpoint.detector is not None and endpoint.caps.has(strategy)
        if example is None or (strategy in unrenderable and not is_detectable):
            continue
        capabilities = {key: example.has(key) for key in keys}
        if endpoint.caps.grammar_mask:  # Only the allow-list makes an appended tool callable.
            capabilities["mask"] = True
        yield TrialConfig(strategy, capabilities)
        if capabilities.get("inline") and capabilities["deferral"]:
            # An endpoint that rejects inline definitions may still accept a reference to a deferred tool.
            yield TrialConfig(strategy, capabilities | {"inline": False})
            if endpoint.server_name:
                yield TrialConfig(strategy, capabilities | {"inline": False, "native_removal": False})
    yield TrialConfig("notice", {})


def _request_late_call(session: Session, prompt: str) -> bool:
    """Run `prompt`, and return whether the model's reply calls the late tool."""
    start = len(session.messages)
    probe_retraction.run_prompt(session, prompt)
    replies = [message for message in session.messages[start:] if message.role == "assistant"]
    return any(call.name == _LATE_TOOL.name for reply in replies for call in reply.calls)


def _is_addition_dropped(usages: Sequence[Usage]) -> bool:
    """Return whether the prompt grew by much less than the offered tool's size after the offer."""
    before, after = usages[0], usages[1]
    if not before.prompt:
        return False
    growth = (after.prompt or 0) - before.prompt - (before.output or 0)
    return growth < len(_LATE_TOOL.description) / 10


def _mark_mask_unproven(trials: list[TrialResult]) -> list[TrialResult]:
    """Mark the `mask` trial as unproven if the model did not call the retracted tool even without an allow-list."""
    if any(trial.called_retracted_tool for trial in trials):
        return trials
    detail = "the model would not call the retracted tool even without an allow-list"
    return [
        replace(trial, verdict=TrialVerdict.UNPROVEN, detail=detail)
        if trial.strategy == "mask" and trial.had_effect
        else trial
        for trial in trials
    ]


def _infer_capabilities(trials: Sequence[TrialResult]) -> dict[str, bool]:
    capabilities: dict[str, bool] = {}
    has_cache = any(trial.verdict is TrialVerdict.WORKS for trial in trials)
    if all(trial.verdict is not TrialVerdict.NO_CACHE_USAGE for trial in trials):
        capabilities["prefix_cache"] = has_cache

    for trial in trials:
        works = trial.verdict is TrialVerdict.WORKS
        if trial.strategy == "notice" or trial.verdict is TrialVerdict.UNPROVEN:
            continue
        if trial.strategy == "mask":
            capabilities |= {"mask": trial.had_effect, "mask_keeps_cache": works}
        elif works or (trial.had_effect and not has_cache):  # Without a cache, a miss is not a failure.
            capabilities |= trial.capabilities
        else:
            capabilities[trial.strategy] = False

    if capabilities.get("inline") is False:
        capabilities["redefine"] = False
    return capabilities
