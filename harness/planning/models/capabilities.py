"""The features, limits and prices of one model on one platform."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, ClassVar, Literal

_FORBID_EXTRA_KEYS = {"extra": "forbid"}
_QUIRK_PREFIX = "quirks."
_DEPENDENT_FEATURES = {"deferral": ("reveal", "native"), "system_messages": ("turn_scoped",), "inline": ("redefine",)}


@dataclass(frozen=True)
class RulePrice:
    """The `price` in a rule, in US dollars per million tokens.

    Attributes:
        input: The price of uncached prompt tokens.
        output: The price of generated tokens.
        cache_read: The price of cache reads. None keeps the list price's ratio to `input`.
        cache_write: The price of cache writes. None keeps the list price's ratio to `input`.
    """

    __pydantic_config__: ClassVar = _FORBID_EXTRA_KEYS
    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    def __post_init__(self) -> None:
        if min(self.input, self.output, self.cache_read or 0, self.cache_write or 0) < 0:
            raise ValueError("input, output, cache_read and cache_write cannot be negative")


@dataclass(frozen=True)
class Capabilities:
    """The features, limits and prices of one model on one platform.

    Each attribute is also a key in `capabilities.yaml`. The defaults enable no optional feature.

    Attributes:
        native: The API has an item that adds a tool in mid-conversation.
        native_removal: The API has an item that removes a tool in mid-conversation.
        inline: An addition can carry a full definition, so the tool need not be declared first.
        redefine: An addition can replace an earlier definition with the same name.
        adds_to_empty_list: A tool can be appended while the top-level tool list is empty.
        mid_loop: Native items and system messages may follow a tool result.
        deferral: A tool can be declared without being visible to the model.
        reveal: The result of a synthetic tool call can load a tool.
        reveal_beside_mcp: `reveal` also works while the tool list contains a hosted MCP server.
        mask: A request can carry an allow-list of callable tools.
        mask_added: The allow-list can name a tool that was added in mid-conversation.
        mask_keeps_cache: Changing the allow-list does not invalidate the cache.
        grammar_mask: The server builds its tool call grammar from the allow-list. So an appended tool is callable only
            if the allow-list names it, and an empty allow-list is not enforced.
        notes: The position of tool change notices: a user message, a system message or the last tool result.
        system_messages: The model follows system messages in mid-conversation.
        turn_scoped: A system message can be limited to one request.
        effort_updates: A reasoning effort change can be appended.
        effort_mid_loop: An effort change can also be appended after a tool result.
        forced_choice: `tool_choice` can force a tool call.
        forced_choice_options: The request options that allow a forced call when `forced_choice` is false.
        forces_added: A forced call can select a tool added in mid-conversation, and never selects a removed one.
        strict: The API can constrain a call's arguments to the tool's schema.
        reasoning_survives: Earlier reasoning remains valid after the tool list changes.
        prefix_cache: The API caches by prefix, so appending is cheaper than rewriting.
        breakpoints: A request can set cache breakpoints.
        cache_key: A request can carry a key that routes it to its cache.
        cache_key_header: The HTTP header that routes a conversation's requests to the server that holds its cache.
        diagnostics: The API can report the cause of a cache miss.
        prewarm: A request can refresh the cache without generating output.
        cache_min: The minimum size of a cacheable prompt, in tokens.
        cache_slack: The number of tokens by which a cache read may fall short without counting as a miss.
        cache_ttl: The default cache TTL in seconds, or None if the vendor specifies none.
        long_ttl: The optional long cache TTL, in seconds.
        long_write: The price of a cache write at the long TTL, as a multiple of the uncached input price.
        reports_long_writes: Responses count writes at the long TTL separately. If false, all writes are billed at the
            requested TTL.
        expiry_certain: Cache entries are always evicted when their TTL elapses.
        window: The context window, in tokens.
        truncates_prompts: The server silently truncates a prompt that exceeds its context window.
        max_tools: The maximum number of tools in the tool list.
        bytes_per_token: The average bytes per token, for estimating the size of tool definitions.
        price_source: The provider's id in `genai-prices`.
        price_model: The model's id in `genai-prices`, if it differs from the id in requests.
        host_price_factors: List price multipliers for regional hosts, keyed by a glob pattern for the host name.
        price: A price that overrides the list price.
        quirks: The codec's wire format options. A conversation keeps the quirks that its prefix was rendered with.
        evidence: The weakest level of evidence among the rules that set these values.
    """

    __pydantic_config__: ClassVar = _FORBID_EXTRA_KEYS

    # Tool changes

    native: bool = False
    native_removal: bool = False
    inline: bool = False
    redefine: bool = False
    adds_to_empty_list: bool = True
    mid_loop: bool = True
    deferral: bool = False
    reveal: bool = False
    reveal_beside_mcp: bool = True
    mask: bool = False
    mask_added: bool = False
    mask_keeps_cache: bool = False
    grammar_mask: bool = False

    # Instructions and generation

    notes: Literal["user", "system", "result"] = "user"
    system_messages: bool = False
    turn_scoped: bool = False
    effort_updates: bool = False
    effort_mid_loop: bool = True
    forced_choice: bool = True
    forced_choice_options: Mapping[str, Any] | None = None
    forces_added: bool = True
    strict: bool = False
    reasoning_survives: bool = False

    # Prompt caching

    prefix_cache: bool = False
    breakpoints: bool = False
    cache_key: bool = False
    cache_key_header: str | None = None
    diagnostics: bool = False
    prewarm: bool = False
    cache_min: int = 1024
    cache_slack: int = 0
    cache_ttl: int | None = None
    long_ttl: int | None = None
    long_write: Decimal | None = None
    reports_long_writes: bool = True
    expiry_certain: bool = False

    # Limits and prices

    window: int | None = None
    truncates_prompts: bool = False
    max_tools: int | None = None
    bytes_per_token: float = 4.0
    price_source: str | None = None
    price_model: str | None = None
    host_price_factors: Mapping[str, Decimal] = field(default_factory=dict)
    price: RulePrice | None = None

    quirks: Mapping[str, Any] = field(default_factory=dict)
    evidence: Literal["documented", "reported", "assumed"] = "assumed"

    def __post_init__(self) -> None:
        for name in ("cache_ttl", "long_ttl", "window", "max_tools", "bytes_per_token"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be greater than 0")
        if not all(factor > 0 for factor in self.host_price_factors.values()):
            raise ValueError("each value in host_price_factors must be greater than 0")

    @property
    def strategies(self) -> tuple[str, ...]:
        """The names of the supported built-in strategies, in order of preference. `auto` starts with the first."""
        addition_strategies = [name for name in ("native", "reveal") if self.has(name)]
        removal_strategies = ["notice"]
        if self.mask and self.mask_keeps_cache:
            removal_strategies = ["mask", "notice"]
        elif self.mask:
            removal_strategies = ["notice", "mask"]
        if self.prefix_cache or addition_strategies or self.mask:
            return (*addition_strategies, *removal_strategies, "resend", "scope", "dispatch")
        # Without a prefix cache a rewrite costs nothing extra, so `resend` is preferred.
        return ("resend", *removal_strategies, "scope", "dispatch")

    def has(self, feature: str | None) -> bool:
        """Check whether a feature is enabled.

        Args:
            feature: An attribute name, "quirks.NAME" for a quirk, or None for no requirement.

        Returns:
            True if the feature is enabled or `feature` is None.

        Raises:
            AttributeError: `feature` is not a capability.
        """
        if not feature:
            return True
        if feature.startswith(_QUIRK_PREFIX):
            return bool(self.quirks.get(feature.removeprefix(_QUIRK_PREFIX)))
        return bool(getattr(self, feature))

    def can_force_call(self, options: Mapping[str, Any]) -> bool:
        """Check whether `tool_choice` can force a tool call.

        Args:
            options: The request options, including any `extra_body`.

        Returns:
            True if `forced_choice` is set, or `options` contains all of `forced_choice_options`.
        """
        if self.forced_choice or not self.forced_choice_options:
            return self.forced_choice
        body = {**options, **options.get("extra_body", {})}
        return all(body.get(name) == value for name, value in self.forced_choice_options.items())

    def with_detected_quirks(self, quirks: Mapping[str, Any]) -> "Capabilities":
        """Add the quirks that were detected on a server. Those that a rule sets take precedence.

        Args:
            quirks: The result of `Adapter.make_detector`'s check.

        Returns:
            A modified copy.
        """
        return replace(self, quirks={**quirks, **self.quirks})

    def without(self, features: Iterable[str]) -> "Capabilities":
        """Disable features, and the features that depend on them.

        Args:
            features: Names of boolean attributes, or "quirks.NAME" for a quirk.

        Returns:
            A modified copy.
        """
        disabled = set(features)
        if self.grammar_mask and (not self.mask or disabled & {"mask", "grammar_mask"}):
            disabled.update(("mask", "grammar_mask", "native"))
        for feature, dependents in _DEPENDENT_FEATURES.items():
            if feature in disabled:
                disabled.update(dependents)
        quirks = {name: value for name, value in self.quirks.items() if _QUIRK_PREFIX + name not in disabled}
        # A boolean quirk becomes false, since its default may be true.
        quirks |= {
            name: False for name, value in self.quirks.items() if _QUIRK_PREFIX + name in disabled and value is True
        }
        flags: dict[str, Any] = {name: False for name in disabled if not name.startswith(_QUIRK_PREFIX)}
        return replace(self, quirks=quirks, **flags)
