"""Finds the kubelet's configuration, and judges whether to believe it."""

from dataclasses import dataclass, replace
from pathlib import Path

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.snapshot import KubeletConfig, Node
from nrt_operator.core.values.errors import ApiError, KubeletConfigError
from nrt_operator.kube.login import Login, bearer_token
from nrt_operator.kube.tls import unverified_tls
from nrt_operator.sources.kubelet_config import (
    drop_in_folder,
    find_config_files,
    read_config_files,
    read_configz,
)

_UNKNOWN = KubeletConfig(options_known=False, scope_known=False)


@dataclass(frozen=True)
class ConfigReading:
    """The outcome of one search for the kubelet's config."""

    config: KubeletConfig | None = None
    file: Path | None = None  # None if it came from /configz, which is certain.
    edited: bool = False  # A file has changed, come or gone since the kubelet started.
    failures: tuple[str, ...] = ()


async def find_config(settings: AgentSettings, login: Login, node: Node, kubelet_started: float) -> ConfigReading:
    uri, failures = settings.kubelet_config_uri, []
    url = uri or (node.kubelet_url and f"{node.kubelet_url}/configz")
    if url and url.startswith("https://"):
        try:
            tls = unverified_tls() if settings.kubelet_insecure_tls else login.tls()
            token_file = settings.api_auth_token_file
            return ConfigReading(
                await read_configz(url, tls, bearer_token(token_file) if token_file else login.authorization())
            )
        except (KubeletConfigError, ApiError) as error:
            failures.append(str(error))
    path = _config_path(settings)
    if path or settings.kubelet_config_dir:
        try:
            files = settings.node_files
            paths = find_config_files(path, settings.kubelet_config_dir, files)
            folder = drop_in_folder(path, settings.kubelet_config_dir, files)  # A removed drop-in shows on it.
            statuses = [status for each in filter(None, [*paths, folder]) if (status := files.status(each))]
            if any(status.replaced and status.replaced <= kubelet_started for status in statuses):
                raise KubeletConfigError(f"{paths[0]} was replaced on the node (restart this pod to see the new one)")
            edited = any(status.changed > kubelet_started for status in statuses)
            return ConfigReading(read_config_files(paths, files), paths[0], edited, tuple(failures))
        except (KubeletConfigError, OSError) as error:
            failures.append(str(error))
    return ConfigReading(failures=tuple(failures))


def choose_config(
    found: ConfigReading, settings: AgentSettings, managers: Managers, published: KubeletConfig | None
) -> tuple[KubeletConfig | None, KubeletConfigError | None]:
    """The config to publish. With no source to trust, that is the last published one, and an error."""
    doubt = _doubt(found, managers, published)
    config = found.config
    if doubt or not config:
        config = published and replace(published, options_known=False)
    elif found.edited and published and _options(published) != _options(config):
        config = replace(published, options_known=False)
    if settings.topology_manager_policy:
        config = replace(config or _UNKNOWN, topology_policy=settings.topology_manager_policy)
    if config and settings.topology_manager_scope:
        config = replace(config, topology_scope=settings.topology_manager_scope, scope_known=True)
    if settings.topology_manager_policy or (found.config and not doubt):
        return config, None
    reasons = "; ".join([*found.failures, *filter(None, [doubt])])
    return config, KubeletConfigError(
        f"the kubelet's topology policy is not known: {reasons or 'it has no address and no config file'}; "
        "set --topology-manager-policy and --topology-manager-scope, or --kubelet-config-file"
    )


def _config_path(settings: AgentSettings) -> Path | None:
    if uri := settings.kubelet_config_uri:
        return Path(uri.removeprefix("file://")) if uri.startswith("file://") else None
    return settings.kubelet_config_file or (settings.kubelet_state_dir and settings.kubelet_state_dir / "config.yaml")


def _doubt(found: ConfigReading, managers: Managers, published: KubeletConfig | None) -> str | None:
    """Why a config file is not to be believed. One that was edited is, as far as our last object bears it out."""
    if not (found.config and found.file):
        return None
    if not managers.agree_with(found.config):
        return f"{found.file} contradicts the CPU or memory policy that the kubelet runs, so flags must override it"
    if found.edited and not (published and _topology(published) == _topology(found.config)):
        return f"{found.file} or a drop-in was edited after the kubelet started (restart the kubelet)"
    return None


def _topology(config: KubeletConfig) -> tuple[str, str]:
    return config.topology_policy, config.topology_scope


def _options(config: KubeletConfig) -> tuple[object, ...]:
    return config.options_known, config.max_numa_nodes, config.cpu_options, config.topology_options
