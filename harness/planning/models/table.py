"""Resolves a model's capabilities by merging the built-in, plugin and user rules."""

import difflib
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness.model.errors import ConfigError, format_choice_hint
from harness.planning.models.capabilities import Capabilities
from harness.planning.models.rule_files import CapabilityRule, ModelIdPatterns, RuleFile, load_rule_file, parse_rule
from harness.planning.models.servers import CompatibleServer

__all__ = [
    "CAPABILITIES_ENV_VAR",
    "CapabilityOverride",
    "CapabilityRule",
    "Deployment",
    "ModelEntry",
    "ModelTable",
    "lookup_capabilities",
    "parse_rule",
]

CapabilityOverride = Mapping[str, Any] | str | os.PathLike[str]
CAPABILITIES_ENV_VAR = "HARNESS_CAPABILITIES"
_BUILT_IN_FILES = ("capabilities.yaml", "servers.yaml")
_EVIDENCE_LEVELS = ("assumed", "reported", "documented")  # From weakest to strongest.


@dataclass(frozen=True)
class Deployment:
    """The API and platform through which a model is served.

    Attributes:
        api: The adapter's name.
        platform: The platform's name.
        server: The compatible server, if the provider is one.
        trusted: Whether the host is known to be `server`, so that its API key and its features may be used.
    """

    api: str
    platform: str
    server: CompatibleServer | None = None
    trusted: bool = False

    def matches_rule(self, rule: CapabilityRule) -> bool:
        """Return whether the `provider` and `platforms` selectors of `rule` match this deployment."""
        platforms = {self.platform}
        if self.server and self.trusted:
            platforms.add(self.server.provider)

        if self.server and rule.provider == self.server.provider:
            # "direct" means the server's host in a server's rule, and the vendor's host in an adapter's rule.
            if self.trusted:
                platforms.add("direct")
        elif rule.provider not in (None, self.api):
            return False
        return not rule.platforms or any(name.lower() in platforms for name in rule.platforms)


@dataclass(frozen=True)
class ModelEntry:
    """The result of merging all rules that match one model and deployment.

    Attributes:
        caps: The merged capabilities.
        model_ids: The model's id and its normalized forms, for lookups in the price list.
        price_rule: The `source` of the rule that set `caps.price`.
    """

    caps: Capabilities
    model_ids: tuple[str, ...]
    price_rule: str


def _load_user_files(override: CapabilityOverride | None) -> list[RuleFile]:
    files = []
    for source in (os.environ.get(CAPABILITIES_ENV_VAR), override):
        if isinstance(source, Mapping):
            files.append(RuleFile([parse_rule(source, "capabilities")]))
        elif source:
            files.append(load_rule_file(source, str(source)))
    return files


@dataclass
class _MergedRuleFiles:
    """The contents of several rule files, of which later ones take precedence."""

    rules: list[CapabilityRule] = field(default_factory=list)
    servers: dict[str, CompatibleServer] = field(default_factory=dict)
    id_patterns: dict[str, ModelIdPatterns] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)

    def add_file(self, file: RuleFile) -> None:
        self.id_patterns |= file.id_patterns
        self.aliases |= file.aliases
        self.hints |= file.hints
        for rule in file.rules:
            if rule.provider and rule.server:
                if rule.provider not in self.servers:
                    # A new provider must not inherit the prices of its adapter's vendor.
                    rule = replace(rule, capabilities={"price_source": None, **rule.capabilities})
                self._add_server(rule)
            self.rules.append(rule)

    def _add_server(self, rule: CapabilityRule) -> None:
        from harness.model.files import validate_data

        existing = self.servers.get(rule.provider or "")
        fields = asdict(existing) if existing else {"provider": rule.provider}
        server = validate_data({**fields, **rule.server}, CompatibleServer, rule.source)
        self.servers[server.provider] = server


@functools.cache
def _load_built_in_files() -> _MergedRuleFiles:
    merged = _MergedRuleFiles()
    for name in _BUILT_IN_FILES:
        merged.add_file(load_rule_file(Path(__file__).with_name(name), f"harness's {name}"))
    return merged


class ModelTable:
    """The capability rules and compatible servers.

    In order of increasing precedence, the rules come from the built-in files, `extra` (plugin rules), the file that
    HARNESS_CAPABILITIES names, and `override`.
    """

    def __init__(self, extra: Iterable[CapabilityRule] = (), override: CapabilityOverride | None = None) -> None:
        merged = _MergedRuleFiles(**{name: value.copy() for name, value in vars(_load_built_in_files()).items()})
        self._built_in_servers = set(merged.servers)
        merged.add_file(RuleFile(list(extra)))
        self._first_user_rule_index = len(merged.rules)
        for file in _load_user_files(override):
            merged.add_file(file)
        self.rules, self.servers, self.id_patterns = merged.rules, merged.servers, merged.id_patterns
        self.aliases, self.hints = merged.aliases, merged.hints

    @property
    def _user_rules(self) -> list[CapabilityRule]:
        return self.rules[self._first_user_rule_index :]

    def validate_user_rules(self, adapters: Mapping[str, Sequence[str]]) -> None:
        """Raise `ConfigError` for a user rule that can never match. `adapters` maps adapter names to platforms."""
        providers = [*adapters, *self.servers]
        platforms = self.list_platforms(adapters)
        for rule in self._user_rules:
            if rule.server and rule.provider in adapters:
                raise ConfigError(f"{rule.source}: {rule.provider!r} is an adapter. Use a different provider name.")
            if rule.provider and rule.provider not in providers:
                hint = f"{format_choice_hint(rule.provider, providers)} To add a provider, set its `url`."
                raise ConfigError(f"{rule.source} names the unknown provider {rule.provider!r}. {hint}")
            if rule.server and (api := rule.server.get("api")) and api not in adapters:
                raise ConfigError(f"{rule.source} names the unknown api {api!r}. {format_choice_hint(api, adapters)}")
            for name in rule.platforms:
                if name.lower() not in platforms:
                    raise ConfigError(
                        f"{rule.source} names the unknown platform {name!r}. {format_choice_hint(name, platforms)}"
                    )

    def list_platforms(self, adapters: Mapping[str, Sequence[str]]) -> list[str]:
        """Return the sorted names of all platforms in `adapters` and of all compatible servers."""
        return sorted(set(self.servers).union(*adapters.values()))

    def list_models(self) -> list[tuple[str, str]]:
        """Return each distinct (provider, model id) pair that a rule lists literally."""
        pairs = [(rule.provider, name) for rule in self.rules if rule.provider for name in rule.named_models]
        return list(dict.fromkeys(pairs))

    def normalize_model_id(self, provider: str, model: str) -> str:
        """Return `model` in lower case, without its date suffix or platform-specific affixes."""
        ignore = self.id_patterns.get(provider, ModelIdPatterns()).ignore
        return ignore.sub("", model.lower()) if ignore else model.lower()

    def infer_provider(self, model: str) -> str | None:
        """Return the provider for a model id that has no provider prefix, or None if it is unknown.

        A built-in compatible server is never inferred, because many servers host the same open-weight models.
        """
        for provider, patterns in self.id_patterns.items():
            if patterns.claims and patterns.claims.search(model.lower()):
                return provider
        for provider, name in self.list_models():
            if name == model and provider not in self._built_in_servers:
                return provider
        return None

    def resolve_deployment(self, provider: str, model: str, platform: str = "direct") -> Deployment:
        """Return the deployment that serves `model` for `provider` on `platform`."""
        server = self.servers.get(provider)
        if server is None:
            server = self.servers.get(platform)
            return Deployment(provider, platform, server, trusted=server is not None)
        api = server.select_route(model).api
        if platform in ("direct", provider):
            return Deployment(api, provider, server, trusted=True)
        return Deployment(api, platform, server)

    def lookup_capabilities(self, provider: str, model: str, platform: str = "direct") -> Capabilities:
        """Return the capabilities of `model` for `provider` on `platform`."""
        return self.resolve_entry(self.resolve_deployment(provider, model, platform), model).caps

    def resolve_entry(self, deployment: Deployment, model: str) -> ModelEntry:
        """Merge the rules that match `model` and `deployment`. Later rules take precedence; quirks merge by key."""
        model_ids = self._list_model_ids(deployment, model)
        matching_rules = [
            rule for rule in self.rules if deployment.matches_rule(rule) and _matches_model(rule, model_ids)
        ]
        if not any(_lists_model(rule, model_ids) for rule in self._user_rules):
            self._reject_mistyped_rule(deployment, model, model_ids)

        capabilities: dict[str, Any] = {}
        quirks: dict[str, Any] = {}
        price_rule = ""
        for rule in matching_rules:
            capabilities |= rule.capabilities
            quirks |= rule.capabilities.get("quirks", {})
            if "price" in rule.capabilities:
                price_rule = rule.source
        capabilities |= {"quirks": quirks, "evidence": _get_weakest_evidence(matching_rules)}
        return ModelEntry(Capabilities(**capabilities), model_ids, price_rule)

    def get_unknown_model_warning(self, deployment: Deployment, model: str) -> str | None:
        """Return a warning if `model` is not in the table but is probably a typo for a listed id, or else None."""
        model_ids = self._list_model_ids(deployment, model)
        rules = [rule for rule in self.rules if rule.provider and deployment.matches_rule(rule)]
        if any(_lists_model(rule, model_ids) for rule in rules):
            return None
        # The table lists all first-party models, but only some of a compatible server's.
        names = [name for rule in rules for name in rule.named_models]
        is_first_party = deployment.server is None and self.infer_provider(model) == deployment.api
        if not is_first_party:
            names = [name for name in names if _is_typo(name, model_ids)]
        if not names:
            return None
        hint = format_choice_hint(model, names)
        return f"{model!r} is not in the model table, so it gets the default capabilities. {hint}"

    def _list_model_ids(self, deployment: Deployment, model: str) -> tuple[str, ...]:
        model_ids = [model.lower(), self.normalize_model_id(deployment.api, model)]
        if deployment.server and deployment.api != deployment.server.api:
            # Routers use their own id format, such as "vendor/model-4.5:fast" for "model-4-5".
            model_ids.append(model_ids[-1].partition(":")[0].replace(".", "-"))
        return tuple(dict.fromkeys(model_ids))

    def _reject_mistyped_rule(self, deployment: Deployment, model: str, model_ids: Sequence[str]) -> None:
        """Raise `ConfigError` if a user rule misspells `model`, since that rule would be silently ignored."""
        for rule in filter(deployment.matches_rule, self._user_rules):
            for name in rule.named_models:
                if _is_typo(name, model_ids) and not self._is_predefined_model(name):
                    raise ConfigError(
                        f"{rule.source} names the model {name!r}, so it does not apply to {model!r}. Correct the name "
                        f"or, if they are two models, add a rule that names {model!r}."
                    )

    def _is_predefined_model(self, model: str) -> bool:
        return any(_lists_model(rule, [model.lower()]) for rule in self.rules[: self._first_user_rule_index])


def _lists_model(rule: CapabilityRule, model_ids: Sequence[str]) -> bool:
    return any(name.lower() in model_ids for name in rule.models)


def _matches_model(rule: CapabilityRule, model_ids: Sequence[str]) -> bool:
    if not rule.models or _lists_model(rule, model_ids):
        return True
    patterns = [name.lower() for name in rule.models if "*" in name]
    return any(fnmatchcase(model_id, pattern) for pattern in patterns for model_id in model_ids)


def _get_weakest_evidence(rules: Sequence[CapabilityRule]) -> str:
    """Return the weakest evidence level in `rules`, or "assumed" if none of them lists a model literally."""
    if not any(rule.named_models for rule in rules):
        return "assumed"
    levels = {rule.capabilities.get("evidence") for rule in rules}
    return next((level for level in _EVIDENCE_LEVELS if level in levels), "assumed")


def _is_typo(name: str, model_ids: Sequence[str]) -> bool:
    """Return whether `name` nearly equals one of `model_ids`. Ids with different digits are different models."""
    actual = re.sub(r"[\W_]", "", name.lower())
    for model_id in model_ids:
        expected = re.sub(r"[\W_]", "", model_id)
        if re.findall(r"\d", actual) != re.findall(r"\d", expected):
            continue
        if sorted(actual) == sorted(expected) or difflib.SequenceMatcher(None, actual, expected).ratio() >= 0.9:
            return True
    return False


def lookup_capabilities(provider: str, model: str, platform: str = "direct") -> Capabilities:
    """Return the capabilities of `model` for `provider` on `platform`, ignoring plugin rules."""
    return ModelTable().lookup_capabilities(provider, model, platform)
