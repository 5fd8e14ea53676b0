"""One model at one address, with its adapter, transport, capabilities and prices."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

from harness.model.errors import (
    AuthenticationError,
    ConfigError,
    ContextWindowError,
    HarnessError,
    ProviderError,
    format_choice_hint,
    redact_secrets,
)
from harness.model.messages import Definition
from harness.model.settings import Settings
from harness.planning.models.servers import strip_port
from harness.planning.models.table import ModelTable
from harness.planning.pricing.prices import ModelPrices, PricingTier, resolve_prices
from harness.providers.endpoint_resolution import PLACEHOLDER_API_KEY, ResolvedEndpoint, resolve_endpoint
from harness.providers.model_spec import parse_model_spec
from harness.providers.plugin_registry import PluginRegistry
from harness.providers.transport import Connection

logger = logging.getLogger("harness")
_SESSION_MANAGED_KEYS = ("model", "tools", "tool_choice", "stream")


class Endpoint:
    """The result of resolving a model spec and a session's connection options. Constructing one sends no request.

    Attributes:
        options: The connection options and `capabilities` that the user passed.
        plugins: The plugin registry.
        provider: The provider name to store. "provider:model" resolves to the same endpoint.
        model: The model id.
        adapter: The adapter for the model's API.
        transport: The transport that sends the requests.
        address: The host and optional port.
        host: The host without the port.
        platform: The platform whose capability rules apply.
        server_name: The name of the compatible server, or None.
        issuer: The value of `Reply.issuer`. A reply's vendor-specific items are sent only to the same issuer.
        caps: The model's capabilities on this platform.
        preflight: The check to run before each request, or None.
        detector: The check that detects the server's quirks, or None.
    """

    def __init__(self, spec: str, options: Mapping[str, Any], plugins: PluginRegistry) -> None:
        self.options = options
        self.plugins = plugins
        self._table = ModelTable(plugins.rules, options.get("capabilities"))
        self._table.validate_user_rules({name: adapter.platforms for name, adapter in plugins.providers.items()})

        self.provider, self.model, resolved = self._resolve_spec(spec, _build_connection(options))
        self.adapter = resolved.adapter
        self.transport = resolved.transport
        self.address = resolved.address
        self.host = strip_port(resolved.address)
        self._deployment = resolved.deployment
        self.platform = self._deployment.platform
        self.server_name = self._deployment.server.provider if self._deployment.server else None
        self.issuer = f"{self.adapter.name}/{self.platform}"

        self._entry = self._table.resolve_entry(self._deployment, self.model)
        self.caps = self._entry.caps
        self.preflight = self.adapter.make_preflight(self.caps)
        self.detector = self.adapter.make_detector(self.caps)
        for warning in self._collect_warnings():
            logger.warning("%s", warning)

    def _resolve_spec(self, spec: str, connection: Connection) -> tuple[str, str, ResolvedEndpoint]:
        provider, model = parse_model_spec(spec, self.plugins, self._table)
        resolved = resolve_endpoint(provider, model, connection, self.plugins, self._table)
        spec = spec.strip()
        was_split_at_slash = spec.removesuffix(model).rstrip().endswith("/")
        if not was_split_at_slash or resolved.deployment.platform != "gateway":
            return provider, model, resolved

        # On a gateway, the prefix before the slash is often part of the model id.
        inferred_provider = self._table.infer_provider(spec)
        if inferred_provider is None:
            raise ConfigError(
                f'The model {spec!r} is ambiguous at {resolved.address}. Use "{provider}:{model}" or, if the prefix '
                f'is part of the model id, "openai-chat:{spec}".'
            )
        return inferred_provider, spec, resolve_endpoint(inferred_provider, spec, connection, self.plugins, self._table)

    def get_prices(self, tier: PricingTier = ()) -> ModelPrices | None:
        """Return the current prices for `tier`, or None if they are unknown."""
        return resolve_prices(self._entry, tier, self.host)

    def resolve_settings(self, settings: Settings) -> Settings:
        """Return `settings` bound to this endpoint, or raise `ConfigError` if it does not support one of them."""
        self._check_strategy(settings.strategy)
        self._check_cache_ttl(settings.cache_ttl)
        self._check_tool_choice(settings)
        for key in settings.options:
            if key in self.adapter.reserved or key in _SESSION_MANAGED_KEYS:
                raise ConfigError(
                    f"options cannot set {key!r}: the session generates it. Use the corresponding session argument."
                )
        return replace(settings, provider=self.provider, model=self.model, platform=self.platform, host=self.host)

    def _check_strategy(self, name: str) -> None:
        strategy = self.plugins.strategies.get(name)
        if strategy is None:
            raise ConfigError(
                f"There is no strategy named {name!r}. {format_choice_hint(name, self.plugins.strategies)}"
            )
        if not self.caps.has(strategy.needs):
            message = f"{self.model} on {self.platform} does not support the {name!r} strategy."
            raise ConfigError(
                f"{message} It has: auto, {', '.join(self.caps.strategies)}. {self.get_configuration_hint()}".strip()
            )

    def _check_tool_choice(self, settings: Settings) -> None:
        if settings.tool_choice in ("auto", "none") or self.caps.can_force_call(settings.options):
            return
        message = f"{self.model} cannot be forced to call a tool. Pass tool_choice='auto' and prompt for the call."
        if required_options := self.caps.forced_choice_options:
            message += f" Or pass options={ {'extra_body': dict(required_options)} }, which enables forced calls."
        raise ConfigError(message)

    def _check_cache_ttl(self, seconds: int | None) -> None:
        supported_ttls = [ttl for ttl in (self.caps.cache_ttl, self.caps.long_ttl) if ttl]
        if seconds is None or seconds in supported_ttls:
            return
        if not supported_ttls:
            raise ConfigError(f"cache_ttl cannot be set: {self.model} has no configurable cache TTL.")
        choices = " or ".join(f"{ttl:,}" for ttl in supported_ttls)
        raise ConfigError(f"cache_ttl on {self.model} must be {choices} seconds, not {seconds:,}.")

    def supports_hosted_tool(self, hosted: Mapping[str, Any]) -> bool:
        """Return whether the vendor can run the tool with this `Definition.hosted`. Compatible servers run none."""
        if self._deployment.server or hosted["kind"] not in self.adapter.hosts:
            return False
        return "entries" not in hosted or self.provider in hosted["entries"]

    def check_hosted_tools(self, tools: Iterable[Definition]) -> None:
        """Raise `ConfigError` if `tools` contains a hosted tool that this endpoint does not support."""
        for tool in tools:
            if tool.hosted and not self.supports_hosted_tool(tool.hosted):
                raise ConfigError(
                    f"The hosted tool {tool.name!r} cannot run on {self.provider}. "
                    f"Retract it, or add an entry for {self.provider}."
                )

    def get_configuration_hint(self) -> str:
        """Return the warnings about this endpoint's configuration as one text, which is empty if there are none."""
        sentences = self._collect_warnings()
        if self._has_restricted_capabilities():
            sentences.append(
                f"The host {self.host} is not recognised, so vendor-specific features are disabled. If it forwards "
                'requests unchanged, pass platform="direct"; `harness probe` can test that.'
            )
        return " ".join(sentences)

    def _is_untrusted_gateway(self) -> bool:
        return self.platform == "gateway" and not self._deployment.trusted

    def _has_restricted_capabilities(self) -> bool:
        if not self._is_untrusted_gateway():
            return False
        if self._deployment.server is None:
            return True
        return self._table.lookup_capabilities(self.provider, self.model).strategies != self.caps.strategies

    def _get_unknown_model_warning(self) -> str | None:
        """Return the warning for a probable typo in the model id. Gateways define their own ids, so they get none."""
        if self._is_untrusted_gateway():
            return None
        return self._table.get_unknown_model_warning(self._deployment, self.model)

    def _collect_warnings(self) -> list[str]:
        warnings = [self._get_unknown_model_warning()]
        if self.caps.price and self.caps.price.cache_read is None and (prices := self.get_prices()):
            warnings.append(prices.warning)
        return [warning for warning in warnings if warning]

    def map_error(self, error: Exception, secrets: Iterable[str | None]) -> HarnessError:
        """Convert an exception from sending or parsing to a `HarnessError`, redacting `secrets` from its message."""
        mapped = error if isinstance(error, HarnessError) else self.transport.error(error)
        if not isinstance(mapped, ProviderError):
            return mapped
        message = redact_secrets(
            f"{self.model}: {str(mapped).rstrip('. ')}. {self._get_error_hint(mapped)}".strip(), secrets
        )
        return mapped.with_message(message)

    def _get_error_hint(self, error: ProviderError) -> str:
        """Return a suggested fix to append to the message of `error`, or "" if there is none."""
        if isinstance(error, ContextWindowError):
            return "Call compact(), or pass auto_compact=True. The session is intact."
        if error.status == 404:
            return self._get_unknown_model_warning() or ""
        server = self._deployment.server
        was_rejected = isinstance(error, AuthenticationError) and error.status is not None
        if not (server and was_rejected and self.adapter.connection.api_key == PLACEHOLDER_API_KEY):
            return ""
        if not server.key_variable:
            return "No key was sent. Pass api_key=."
        if self._deployment.trusted:
            return f"No key was sent. Set {server.key_variable[0]}, or pass api_key=."
        return f'{server.key_variable[0]} is not sent to {self.host}. Pass api_key=, or platform="direct" to send it.'


def _build_connection(options: Mapping[str, Any]) -> Connection:
    arguments = {field.name: options[field.name] for field in fields(Connection) if options.get(field.name) is not None}
    if "platform" in arguments:
        arguments["platform"] = str(arguments["platform"]).lower()
    connection = Connection(**arguments)
    if connection.client is not None and (connection.base_url or connection.api_key):
        raise ConfigError("client= cannot be combined with base_url= or api_key=. Set them on the client instead.")
    return connection
