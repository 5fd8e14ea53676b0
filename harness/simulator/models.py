"""The simulator's own table of model rules, as of 2027-01-02."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from .tokenizers import CLAUDE_4, CLAUDE_5, GEMINI, GPT, UNKNOWN, Tokenizer

CacheEvidence = Literal["documented", "assumed"]

VENDORS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-chat": "openai",
    "gemini": "gemini",
    "gemini-generate": "gemini",
}


@dataclass(frozen=True, kw_only=True)
class ModelRules:
    """The limits, cache behaviour and features of one model.

    Attributes:
        is_known: False for a model that is not in the table. It supports no optional features.
        context_window: The maximum input token count.
        tokenizer: The estimator of its token counts.
        cache_rule: The rule by which `SimulatedCacheLookup` computes cache reads and writes.
        cache_evidence: Whether the vendor documents that rule.
        min_cacheable_tokens: The token count of the shortest prefix that is cached.
        cache_step_tokens: The "interval" and "blocks" rules round cache reads down to a multiple of this value.
        supports_appended_changes: Whether it accepts Claude's system messages, GPT's `configuration_update` or Gemini's
            `system_input`.
        has_tool_search: Whether it supports tool search and deferred tools.
        binds_reasoning: Whether replayed reasoning is valid only after the prefix with which it was generated.
        always_thinks: Whether every reply includes reasoning.
        reasoning_retention: Which replayed reasoning remains in the prompt: all, the current turn's, or none.
        effort_levels: The accepted effort or thinking levels. If empty, any level is accepted.
        supports_prefill: Whether a request may end with an assistant message.
        tool_prompt_tokens: On Claude, the size of the hidden tool prompt, without and with a forced tool choice.
        thinking_modes: On Claude, the accepted values of `thinking.type`.
        supports_forced_tools: On Claude, whether `tool_choice` may be "any" or "tool".
        supports_per_turn_effort: On Claude, whether a system message may set the effort.
        has_raised_strict_limits: On the direct Claude API, whether it accepts 256 strict tools, with any number of
            optional and union-typed parameters.
        chat_tool_support: On GPT, the values of `reasoning_effort` with which Chat Completions accepts function tools.
        uses_tool_namespaces: On GPT, whether a call to a tool from `additional_tools` has that name as its namespace.
        requires_call_signatures: On Gemini, whether the calls of the current turn require a thought signature.
    """

    is_known: bool = True
    context_window: int
    tokenizer: Tokenizer

    cache_rule: Literal["markers", "breakpoints", "interval", "tail", "blocks"]
    cache_evidence: CacheEvidence
    min_cacheable_tokens: int
    cache_step_tokens: int = 1

    supports_appended_changes: bool = False
    has_tool_search: bool = False
    binds_reasoning: bool = False
    always_thinks: bool = False
    reasoning_retention: Literal["all", "turn", "none"] = "all"
    effort_levels: tuple[str, ...] = ()
    supports_prefill: bool = False

    # Claude
    tool_prompt_tokens: tuple[int, int] = (0, 0)
    thinking_modes: tuple[str, ...] = ("adaptive", "disabled", "enabled")
    supports_forced_tools: bool = True
    supports_per_turn_effort: bool = False
    has_raised_strict_limits: bool = False

    # GPT
    chat_tool_support: Literal["always", "never", "effort_none", "effort_none_or_unset"] = "always"
    uses_tool_namespaces: bool = False

    # Gemini
    requires_call_signatures: bool = False


_LOW_TO_HIGH = ("low", "medium", "high")

# Each model generation is defined by its differences from the previous one.

_claude_45 = ModelRules(
    context_window=200_000,
    tokenizer=CLAUDE_4,
    cache_rule="markers",
    cache_evidence="documented",
    min_cacheable_tokens=4096,
    has_tool_search=True,
    supports_prefill=True,
    tool_prompt_tokens=(496, 588),
    thinking_modes=("disabled", "enabled"),
)
_claude_46 = replace(
    _claude_45,
    context_window=1_000_000,
    supports_prefill=False,
    tool_prompt_tokens=(497, 589),
    thinking_modes=("adaptive", "disabled", "enabled"),
    effort_levels=("high", "low", "max", "medium"),
)
_claude_47 = replace(
    _claude_46,
    tokenizer=CLAUDE_5,
    thinking_modes=("adaptive", "disabled"),
    effort_levels=(),
)
_claude_5 = replace(
    _claude_47,
    min_cacheable_tokens=512,
    supports_appended_changes=True,
    tool_prompt_tokens=(286, 406),
    supports_per_turn_effort=True,
)
_fable_5 = replace(_claude_5, thinking_modes=("adaptive",), always_thinks=True, supports_per_turn_effort=False)
_fable_51 = replace(_fable_5, binds_reasoning=True, supports_forced_tools=False, supports_per_turn_effort=True)

_gpt_4 = ModelRules(
    context_window=128_000,
    tokenizer=GPT,
    cache_rule="interval",
    cache_evidence="assumed",
    min_cacheable_tokens=1024,
    cache_step_tokens=128,
    reasoning_retention="turn",
)
_gpt_5 = replace(_gpt_4, context_window=272_000)
_gpt_54 = replace(
    _gpt_5,
    context_window=1_050_000,
    has_tool_search=True,
    uses_tool_namespaces=True,
    chat_tool_support="effort_none_or_unset",
)
_gpt_56 = replace(
    _gpt_54,
    context_window=922_000,
    cache_rule="breakpoints",
    cache_evidence="documented",
    reasoning_retention="all",
    uses_tool_namespaces=False,
    chat_tool_support="effort_none",
)
_gpt_6 = replace(_gpt_56, supports_appended_changes=True)
_astra = replace(_gpt_6, always_thinks=True, chat_tool_support="never", effort_levels=(*_LOW_TO_HIGH, "xhigh", "max"))

_gemini_2 = ModelRules(
    context_window=1_048_576,
    tokenizer=GEMINI,
    cache_rule="blocks",
    cache_evidence="assumed",
    min_cacheable_tokens=2048,
    cache_step_tokens=2048,
    reasoning_retention="none",
)
_gemini_3 = replace(_gemini_2, min_cacheable_tokens=4096, reasoning_retention="turn", requires_call_signatures=True)
_gemini_31_pro = replace(_gemini_3, effort_levels=_LOW_TO_HIGH, supports_prefill=True)
_gemini_35 = replace(_gemini_3, reasoning_retention="all")
_gemini_4 = replace(
    _gemini_35, cache_rule="tail", supports_appended_changes=True, has_tool_search=True, always_thinks=True
)

_RULES_BY_MODEL_IDS = {
    "claude-opus-5-6 claude-sonnet-5-6": replace(_fable_51, cache_evidence="assumed", has_raised_strict_limits=True),
    "claude-opus-latest claude-sonnet-latest claude-fable-latest": replace(_fable_51, cache_evidence="assumed"),
    "claude-fable-5-2 claude-mythos-5-2 claude-fable-5-1 claude-mythos-5-1 claude-opus-5-5": _fable_51,
    "claude-fable-5 claude-mythos-5": _fable_5,
    "claude-sonnet-5-5": replace(_fable_51, thinking_modes=("adaptive", "between_tools")),
    "claude-haiku-5-5 claude-haiku-latest": replace(_claude_5, binds_reasoning=True),
    "claude-opus-5": _claude_5,
    "claude-opus-4-8": replace(
        _claude_5, min_cacheable_tokens=1024, tool_prompt_tokens=(290, 410), supports_per_turn_effort=False
    ),
    "claude-sonnet-5": replace(_claude_47, min_cacheable_tokens=1024, tool_prompt_tokens=(354, 474)),
    "claude-opus-4-7": replace(_claude_47, min_cacheable_tokens=2048, tool_prompt_tokens=(675, 804)),
    "claude-opus-4-6": _claude_46,
    "claude-sonnet-4-6": replace(_claude_46, min_cacheable_tokens=1024),
    "claude-opus-4-5": _claude_45,
    "claude-haiku-4-5": replace(_claude_45, reasoning_retention="turn"),
    "claude-sonnet-4-5": replace(_claude_45, reasoning_retention="turn", min_cacheable_tokens=1024),
    "gpt-6.3-astra gpt-6.2-astra gpt-6.2-sol": replace(_astra, binds_reasoning=True),
    "gpt-6.1-sol gpt-6-astra": _astra,
    "gpt-6.1-terra gpt-6-sol gpt-6-luna gpt-6-rosalind": _gpt_6,
    "gpt-6.2-cyber gpt-6-cyber gpt-5.6-cyber": replace(_gpt_54, context_window=922_000, chat_tool_support="never"),
    "gpt-5.6 gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna": _gpt_56,
    "gpt-5.5": replace(_gpt_54, cache_evidence="documented", cache_step_tokens=2048),
    "gpt-5.4": _gpt_54,
    "gpt-5.4-mini": replace(_gpt_54, context_window=272_000),
    "gpt-5.4-nano": replace(_gpt_54, context_window=272_000, has_tool_search=False),
    "gpt-5.5-pro gpt-5.4-pro": replace(_gpt_54, chat_tool_support="never"),
    "gpt-5.3-codex gpt-5.2-pro": replace(_gpt_5, chat_tool_support="never"),
    "gpt-5.2 gpt-5.1 gpt-5 gpt-5-mini gpt-5-nano o3 o4-mini": _gpt_5,
    "gpt-4.1 gpt-4.1-mini gpt-4.1-nano": replace(_gpt_4, context_window=1_047_576),
    "gpt-4o gpt-4o-mini": _gpt_4,
    "gemini-helium gemini-4-helium": replace(_gemini_4, effort_levels=("minimal", *_LOW_TO_HIGH, "xhigh")),
    "gemini-4-hydrogen gemini-4-neon": replace(_gemini_4, effort_levels=(*_LOW_TO_HIGH, "xhigh")),
    "gemini-4-carbon": replace(_gemini_4, effort_levels=_LOW_TO_HIGH),
    "gemini-4-argon": replace(_gemini_4, supports_appended_changes=False),
    "gemini-3.8-flash gemini-flash-latest": replace(_gemini_35, has_tool_search=True, effort_levels=_LOW_TO_HIGH),
    "gemini-3.7-flash": replace(_gemini_35, effort_levels=_LOW_TO_HIGH),
    "gemini-3.6-flash": replace(_gemini_35, has_tool_search=True),
    "gemini-3.5-flash gemini-3.5-flash-lite gemini-flash-lite-latest": replace(_gemini_35, supports_prefill=True),
    "gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools gemini-pro-latest": _gemini_31_pro,
    "gemini-3.1-flash-lite gemini-3-pro-preview": replace(_gemini_3, supports_prefill=True),
    "gemini-3-flash-preview": replace(_gemini_3, min_cacheable_tokens=1024, supports_prefill=True),
    "gemini-2.5-pro gemini-2.5-flash gemini-2.5-flash-lite": replace(_gemini_2, supports_prefill=True),
}
MODELS = {name: rules for names, rules in _RULES_BY_MODEL_IDS.items() for name in names.split()}

_DEFAULT_RULES = {
    "anthropic": replace(
        _claude_45,
        is_known=False,
        cache_evidence="assumed",
        min_cacheable_tokens=1024,
        has_tool_search=False,
        thinking_modes=ModelRules.thinking_modes,
    ),
    "openai": replace(_gpt_5, is_known=False, tokenizer=UNKNOWN),
    "openai-chat": replace(
        _gpt_4, is_known=False, tokenizer=UNKNOWN, min_cacheable_tokens=0, cache_step_tokens=1, context_window=1_000_000
    ),
    "gemini": replace(_gemini_2, is_known=False, min_cacheable_tokens=4096, supports_prefill=True),
}
ADDITION_ONLY_MODEL = "deepseek-flash"
"""On DeepSeek's Messages endpoint, this model accepts additions by reference, and no other tool change."""
_ADDITION_ONLY_RULES = replace(
    _DEFAULT_RULES["openai-chat"], cache_step_tokens=64, supports_appended_changes=True, has_tool_search=True
)

_PLATFORM_PREFIX = re.compile(r"^(models/|([a-z-]+\.)?anthropic\.)")
_DATE_AND_VERSION = re.compile(r"([-@]\d{8}|-\d{4}-\d\d-\d\d|@default|-healthcare|-law)?(-v\d+(:\d+)?)?$")


@lru_cache(maxsize=1024)
def normalize_model_id(model: str) -> str:
    """Return `model` without its platform prefix, date and version suffix."""
    if model.startswith(("anthropic/", "~anthropic/")):  # OpenRouter's format is "anthropic/claude-haiku-5.5".
        model = model.partition("/")[2].replace(".", "-")
    return _DATE_AND_VERSION.sub("", _PLATFORM_PREFIX.sub("", model))


def detect_vendor(model: str) -> str:
    """Return the vendor of `model`. The default for an unrecognized id is "openai"."""
    model_id = normalize_model_id(model)
    if model_id.startswith("claude"):
        return "anthropic"
    return "gemini" if model_id.startswith("gemini") else "openai"


def check_api_name(api: str) -> None:
    """Raise `ValueError` if `api` is not the name of a simulated API."""
    if api not in VENDORS:
        raise ValueError(f"Unknown API {api!r}. Choose from: {', '.join(VENDORS)}.")


def get_model_rules(api: str, model: str) -> ModelRules:
    """Return the rules of `model` on `api`, or the API's default rules if it is unknown or another vendor's."""
    check_api_name(api)
    model_id = normalize_model_id(model)
    if model_id in MODELS and detect_vendor(model) == VENDORS[api]:
        return MODELS[model_id]
    if (api, model_id) == ("anthropic", ADDITION_ONLY_MODEL):
        return _ADDITION_ONLY_RULES
    return _DEFAULT_RULES.get(api) or _DEFAULT_RULES[VENDORS[api]]


def cache_evidence(api: str, model: str) -> CacheEvidence:
    """Report whether the vendor documents the cache rule that is simulated for a model.

    Args:
        api: "anthropic", "openai", "openai-chat", "gemini" or "gemini-generate".
        model: The model id.

    Returns:
        "documented" or "assumed".

    Raises:
        ValueError: `api` is unknown.
    """
    return get_model_rules(api, model).cache_evidence


def get_tokenizer(model: str) -> Tokenizer:
    """Return the estimator of the token counts of `model`."""
    return get_model_rules(detect_vendor(model), model).tokenizer


def chars_per_token(model: str) -> float:
    """Return the number of characters that the simulator counts as one token of plain prose.

    Args:
        model: The model id.
    """
    return get_tokenizer(model).bytes_per_prose_token
