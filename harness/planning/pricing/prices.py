"""Resolves a model's token prices from `genai-prices` or from a rule's `price`."""

import functools
import time
from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from harness.planning.models.capabilities import RulePrice
from harness.planning.models.table import ModelEntry, ModelTable

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

PricingTier = tuple[tuple[str, str], ...]
"""The non-standard pricing conditions that a response reports, such as `(("service_tier", "priority"),)`."""

MILLION = Decimal(1_000_000)
_REFRESH_SECONDS = 1800  # Some list prices change with the time of day, on the hour or the half hour.
_TOKEN_RATE_FIELDS = ("input", "cache_read", "cache_write", "long_write", "output")
_LIST_PRICE_FIELDS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok")


class _TierFactor(NamedTuple):
    source: str
    model_prefixes: tuple[str, ...]
    condition: tuple[str, str]
    factor: Decimal


# Vendor-documented multipliers of the standard price, for the tiers that genai-prices does not list.
_TIER_FACTORS = (
    _TierFactor("anthropic", ("claude-",), ("inference_geo", "us"), Decimal("1.1")),
    _TierFactor("google", ("gemini-",), ("service_tier", "flex"), Decimal("0.5")),
    _TierFactor("google", ("gemini-3.7", "gemini-3.8", "gemini-4"), ("service_tier", "priority"), Decimal("1.8")),
    _TierFactor("openai", ("gpt-",), ("service_tier", "flex"), Decimal("0.5")),
)


@dataclass(frozen=True, slots=True)
class TokenRates:
    """Prices in US dollars per token.

    Attributes:
        input: The price of an uncached prompt token.
        cache_read: The price of a cache read.
        cache_write: The price of a cache write at the default TTL.
        long_write: The price of a cache write at the long TTL.
        output: The price of a generated token.
        search: The price of one hosted web search, or None if it is unknown.
    """

    input: Decimal
    cache_read: Decimal
    cache_write: Decimal
    long_write: Decimal
    output: Decimal
    search: Decimal | None = None


@dataclass(frozen=True, slots=True)
class ModelPrices:
    """A model's token rates, by prompt size.

    Attributes:
        tiers: The rates for each range of prompt sizes.
        thresholds: Ascending prompt sizes. All tokens of a prompt above `thresholds[n]` are billed at `tiers[n + 1]`.
        source: A description of the origin of the prices, for reports.
        warning: A warning for the user if some rates were assumed, and otherwise None.
    """

    tiers: tuple[TokenRates, ...]
    thresholds: tuple[int, ...] = ()
    source: str = ""
    warning: str | None = None

    def get_rates(self, prompt_tokens: int) -> TokenRates:
        """Return the rates that apply to a prompt of `prompt_tokens`."""
        return self.tiers[bisect_left(self.thresholds, prompt_tokens)]


def lookup_prices(provider: str, model: str) -> ModelPrices | None:
    """Return the prices of `model` on the direct platform of `provider`, ignoring plugin rules."""
    table = ModelTable()
    return resolve_prices(table.resolve_entry(table.resolve_deployment(provider, model), model))


def resolve_prices(entry: ModelEntry, tier: PricingTier = (), host: str = "") -> ModelPrices | None:
    """Return the current prices for `tier` at `host`, or None. A rule's `price` gets no regional surcharge."""
    caps = entry.caps
    now = int(time.time()) // _REFRESH_SECONDS * _REFRESH_SECONDS
    model_ids = (caps.price_model,) if caps.price_model else entry.model_ids
    price_key = _PriceKey(caps.price_source, model_ids, caps.long_write, now)
    if caps.price is not None:
        return _compute_rule_prices(price_key, tier, caps.price, entry.price_rule)
    for pattern, factor in caps.host_price_factors.items():
        if host and fnmatchcase(host, pattern):
            return _compute_regional_prices(price_key, tier, factor)
    return _load_list_prices(price_key, tier)


class _PriceKey(NamedTuple):
    """The inputs that determine a model's list prices, used as a cache key."""

    source: str | None
    model_ids: tuple[str, ...]
    long_write: Decimal | None
    time: int


@functools.lru_cache(maxsize=256)
def _load_list_prices(price_key: _PriceKey, tier: PricingTier) -> ModelPrices | None:
    if price_key.source is None:
        return None
    import genai_prices

    now = datetime.fromtimestamp(price_key.time, UTC)
    for model_id in price_key.model_ids:
        try:
            info = genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=price_key.source).model
        except LookupError:
            continue
        listed_conditions = {condition for variant in info.price_variants or () for condition in variant.when.items()}
        factor = _compute_tier_factor(
            price_key, tuple(condition for condition in tier if condition not in listed_conditions)
        )
        list_prices = info.get_prices(now, dict(tier))
        if factor is None or list_prices.input_mtok is None or list_prices.output_mtok is None:
            return None
        thresholds = _get_thresholds(list_prices)
        tiers = [
            _scale_rates(_read_list_rates(list_prices, start + 1, price_key.long_write), factor)
            for start in (0, *thresholds)
        ]
        source = f"genai-prices {genai_prices.__version__} ({price_key.source})"
        if _has_time_of_day_prices(info):
            source += f", at its rate for {now:%H:%M} UTC"
        return ModelPrices(tuple(tiers), thresholds, source)
    return None


@functools.lru_cache(maxsize=256)
def _compute_regional_prices(price_key: _PriceKey, tier: PricingTier, factor: Decimal) -> ModelPrices | None:
    list_prices = _load_list_prices(price_key, tier)
    if list_prices is None:
        return None
    tiers = tuple(_scale_rates(rates, factor) for rates in list_prices.tiers)
    return replace(list_prices, tiers=tiers, source=f"{list_prices.source}, times {factor} on a regional host")


def _has_time_of_day_prices(info: "ModelInfo") -> bool:
    from genai_prices.types import TimeOfDateConstraint

    if not isinstance(info.prices, list):
        return False
    return any(isinstance(price.constraint, TimeOfDateConstraint) for price in info.prices)


def _compute_tier_factor(price_key: _PriceKey, tier: PricingTier) -> Decimal | None:
    """Return the multiplier of the standard price for `tier`, or None if it is unknown."""
    factors = {
        row.condition: row.factor
        for row in _TIER_FACTORS
        if row.source == price_key.source and price_key.model_ids[-1].startswith(row.model_prefixes)
    }
    product = Decimal(1)
    for condition in tier:
        if condition not in factors:
            return None
        product *= factors[condition]
    return product


def _scale_rates(rates: TokenRates, factor: Decimal) -> TokenRates:
    return replace(rates, **{name: getattr(rates, name) * factor for name in _TOKEN_RATE_FIELDS})


def _get_thresholds(list_prices: "ModelPrice") -> tuple[int, ...]:
    """Return the prompt sizes above which any rate changes, in ascending order."""
    from genai_prices.types import TieredPrices

    prices = [getattr(list_prices, key) for key in _LIST_PRICE_FIELDS]
    return tuple(sorted({step.start for price in prices if isinstance(price, TieredPrices) for step in price.tiers}))


def _read_list_rates(list_prices: "ModelPrice", prompt_tokens: int, long_write: Decimal | None) -> TokenRates:
    from genai_prices.types import TieredPrices

    def read_rate(key: str, default: Decimal = Decimal(0)) -> Decimal:
        price = getattr(list_prices, key)
        if price is None:
            return default
        if isinstance(price, TieredPrices):
            applicable_prices = [step.price for step in price.tiers if prompt_tokens > step.start]
            price = applicable_prices[-1] if applicable_prices else price.base
        return Decimal(price) / MILLION

    input_rate = read_rate("input_mtok")
    write_rate = read_rate("cache_write_mtok", input_rate)
    price_per_thousand_searches = list_prices.web_searches_kcount
    return TokenRates(
        input=input_rate,
        cache_read=read_rate("cache_read_mtok", input_rate),
        cache_write=write_rate,
        long_write=read_rate("cache_write_1h_mtok", input_rate * long_write if long_write else write_rate),
        output=read_rate("output_mtok"),
        search=price_per_thousand_searches / 1000 if isinstance(price_per_thousand_searches, Decimal) else None,
    )


@functools.lru_cache(maxsize=256)
def _compute_rule_prices(
    price_key: _PriceKey, tier: PricingTier, price: RulePrice, rule_source: str
) -> ModelPrices | None:
    """Expand a rule's `price`. If the model has a list price, treat `price` as a discount or markup on it."""
    standard = _load_list_prices(price_key, ())
    if standard is None or not standard.get_rates(0).input:
        return _compute_unlisted_prices(price_key, tier, price, rule_source)
    list_prices = _load_list_prices(price_key, tier)
    if list_prices is None:
        return None
    tiers = tuple(_compute_proportional_rates(price, standard.get_rates(0), rates) for rates in list_prices.tiers)
    return ModelPrices(
        tiers, list_prices.thresholds, f"{rule_source}, with what it leaves out in proportion to {list_prices.source}"
    )


def _compute_proportional_rates(price: RulePrice, standard: TokenRates, list_rates: TokenRates) -> TokenRates:
    """Scale each rate in `price` by the ratio of `list_rates` to `standard`."""
    rates = {}
    for name in _TOKEN_RATE_FIELDS:
        rule_rate: Decimal | None = getattr(price, name, None)
        if rule_rate is None:
            rates[name] = price.input / MILLION * getattr(list_rates, name) / standard.input
        elif getattr(standard, name):
            rates[name] = rule_rate / MILLION * getattr(list_rates, name) / getattr(standard, name)
        else:
            rates[name] = rule_rate / MILLION
    return replace(list_rates, **rates)


def _compute_unlisted_prices(
    price_key: _PriceKey, tier: PricingTier, price: RulePrice, rule_source: str
) -> ModelPrices | None:
    factor = _compute_tier_factor(price_key, tier)
    if factor is None:
        return None
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    long_write = price.input * price_key.long_write if price_key.long_write else write
    rates = _scale_rates(TokenRates(price.input, read, write, long_write, price.output), factor / MILLION)
    if price.cache_read is not None or not price.input:
        return ModelPrices((rates,), source=rule_source)
    warning = (
        f"The price in {rule_source} has no cache_read, so cached tokens are priced as uncached input. "
        "Set cache_read if they cost less."
    )
    return ModelPrices(
        (rates,), source=f"{rule_source}, with cached tokens at the price of plain input", warning=warning
    )
