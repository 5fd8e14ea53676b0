"""Parses a model spec into a provider name and a model id."""

from harness.model.errors import ConfigError, PluginError, format_choice_hint, suggest_closest
from harness.planning.models.table import ModelTable
from harness.providers.plugin_registry import PluginRegistry


def parse_model_spec(spec: str, plugins: PluginRegistry, table: ModelTable) -> tuple[str, str]:
    """Return the provider and the model id in `spec`: "provider:model", "provider/model" or a bare model id.

    The model id can itself contain colons and slashes. Raises `ConfigError` if the provider cannot be determined.
    """
    if not isinstance(spec, str) or not spec.strip():
        raise ConfigError('model must be a non-empty string, such as "claude-opus-5" or "ollama:qwen3".')
    spec = spec.strip()

    for separator in ":/":
        prefix, _, model = spec.partition(separator)
        provider = find_provider(prefix, plugins, table)
        if provider and model.strip():
            return provider, model.strip()

    prefix, _, model = spec.partition(":")
    if inferred_provider := table.infer_provider(prefix):
        return inferred_provider, spec
    if model:
        raise _build_unknown_provider_error(prefix, plugins, table)
    raise _build_unknown_model_error(spec, plugins, table)


def find_provider(name: str, plugins: PluginRegistry, table: ModelTable) -> str | None:
    """Return the provider whose name or alias is `name`, ignoring case, or None."""
    for candidate in (name.strip().lower(), _normalize_name(name), table.aliases.get(_normalize_name(name))):
        if candidate in plugins.providers or candidate in table.servers:
            return candidate
    return None


def _normalize_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _build_unknown_provider_error(name: str, plugins: PluginRegistry, table: ModelTable) -> ConfigError:
    if name.lower() in plugins.load_errors:
        return PluginError(f"{plugins.load_errors[name.lower()]}. Fix or uninstall the plugin.")
    hint = table.hints.get(_normalize_name(name)) or format_choice_hint(name, [*plugins.providers, *table.servers])
    return ConfigError(" ".join([f"Unknown provider {name.lower()!r}.", hint, *plugins.load_errors.values()]))


def _build_unknown_model_error(spec: str, plugins: PluginRegistry, table: ModelTable) -> ConfigError:
    message = f"Cannot infer the provider of the model {spec!r}."
    if hint := table.hints.get(_normalize_name(spec.partition("/")[0])):
        return ConfigError(f"{message} {hint}")

    specs = [name if table.infer_provider(name) else f"{provider}:{name}" for provider, name in table.list_models()]
    expected_format = f'"provider:model", with one of {", ".join([*plugins.providers, *table.servers])}.'
    if guess := suggest_closest(spec, specs):
        return ConfigError(f"{message} {guess} Otherwise use {expected_format}")
    return ConfigError(f"{message} Use {expected_format}")
