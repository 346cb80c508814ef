"""Finds the kubelet's configuration, and judges whether it is confirmed."""

from dataclasses import dataclass, replace
from pathlib import Path

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.feature_gates import POD_LEVEL_MANAGERS, confirmed_gates
from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError
from nrt_operator.sources.kubelet_config import (
    FLAGS_FILE,
    Flags,
    drop_in_folder,
    find_config_files,
    read_config_files,
    read_flags,
)

_UNKNOWN = KubeletConfig(options_known=False, scope_known=False)
_REMEDY = (
    "let the agent read the kubelet's /configz, or name the policy in the kubelet's config file "
    "(--kubelet-config-file), or set --topology-manager-policy and --topology-manager-scope"
)


@dataclass(frozen=True)
class ConfigReading:
    """The outcome of one search for the kubelet's config."""

    config: KubeletConfig | None = None
    file: Path | None = None  # None if it came from /configz
    edited: bool = False  # A file has changed, come or gone since the kubelet started.
    failures: tuple[str, ...] = ()

    @property
    def certain(self) -> bool:
        return bool(self.config and not self.file)


def read_from_files(settings: AgentSettings, kubelet_started: float) -> ConfigReading:
    """The config file and its drop-ins, under kubeadm's flags where it has left them."""
    files, root = settings.node_files, settings.kubelet_state_dir
    flags_file = root and root / FLAGS_FILE
    try:
        flags = read_flags(flags_file, files) if flags_file and files.status(flags_file) else None
        path, drop_ins = _config_path(settings), _drop_in_dir(settings, flags)
        if not (path or drop_ins):
            return ConfigReading()
        paths = find_config_files(path, drop_ins, files)
        folder = drop_in_folder(path, drop_ins, files)  # A removed drop-in shows on it.
        statuses = [status for each in filter(None, [*paths, folder, flags_file]) if (status := files.status(each))]
        if any(status.replaced and status.replaced <= kubelet_started for status in statuses):
            raise KubeletConfigError(f"{paths[0]} was replaced on the node (restart this pod to see the new one)")
        edited = any(status.changed > kubelet_started for status in statuses)
        return ConfigReading(read_config_files(paths, files, flags), paths[0], edited)
    except (KubeletConfigError, OSError) as error:
        return ConfigReading(failures=(str(error),))


def choose_config(
    found: ConfigReading,
    settings: AgentSettings,
    managers: Managers,
    version: tuple[int, int] | None,
    published: KubeletConfig | None,
) -> KubeletConfig:
    """The config to publish. `published` is that of our own last object. Raises if nothing confirms the policy."""
    config = found.config and replace(found.config, feature_gates=confirmed_gates(found.config.feature_gates, version))
    doubt = config and found.file and _doubt(found.file, config, settings, managers)
    if config and found.edited and not doubt:
        # An edited file is believed as far as our last object bears it out.
        if not published or _topology(published) != _topology(config):
            doubt = f"{found.file}, a drop-in or {FLAGS_FILE} was edited after the kubelet started (restart it)"
        elif _options(published) != _options(config):
            config = replace(published, options_known=False, feature_gates={})
    if doubt:
        config = None
    if settings.topology_manager_policy:
        config = replace(config or _UNKNOWN, topology_policy=settings.topology_manager_policy)
    if config is None:
        raise unconfirmed(found, doubt or "")
    if settings.topology_manager_scope:
        config = replace(config, topology_scope=settings.topology_manager_scope, scope_known=True)
    return config


def unconfirmed(found: ConfigReading, doubt: str) -> KubeletConfigError:
    reasons = "; ".join(filter(None, [*found.failures, doubt])) or "it has no address and no config file"
    return KubeletConfigError(f"the kubelet's topology policy is not known: {reasons}; {_REMEDY}")


def _config_path(settings: AgentSettings) -> Path | None:
    if uri := settings.kubelet_config_uri:
        return Path(uri.removeprefix("file://")) if uri.startswith("file://") else None
    return settings.kubelet_config_file or (settings.kubelet_state_dir and settings.kubelet_state_dir / "config.yaml")


def _drop_in_dir(settings: AgentSettings, flags: Flags | None) -> Path | None:
    """A folder that a flag names must be seen, since it overrides the file."""
    named = flags["config-dir"][-1] if flags and "config-dir" in flags else ""
    if settings.kubelet_config_dir or not named:
        return settings.kubelet_config_dir
    if not settings.node_files.status(Path(named)):
        raise KubeletConfigError(
            f"the kubelet has drop-ins in {named!r}, which the agent can't see "
            "(set --kubelet-config-dir, or the chart's kubelet.configDropInDir)"
        )
    return Path(named)


def _doubt(file: Path, config: KubeletConfig, settings: AgentSettings, managers: Managers) -> str | None:
    """What shows that flags override the file."""
    if not managers.agree_with(config):
        return f"{file} contradicts the CPU or memory policy that the kubelet runs, so flags must override it"
    given = settings.topology_manager_policy, settings.topology_manager_scope
    if any(ours and ours != theirs for ours, theirs in zip(given, _topology(config), strict=True)):
        return f"{file} contradicts the policy or scope that the agent was given, so flags must override it"
    return None


def _topology(config: KubeletConfig) -> tuple[str, str]:
    return config.topology_policy, config.topology_scope


def _options(config: KubeletConfig) -> tuple[object, ...]:
    pins_pod_level = config.feature_gates.get(POD_LEVEL_MANAGERS, False)  # An object of 0.2.0 has no gates.
    return config.options_known, config.max_numa_nodes, config.cpu_options, config.topology_options, pins_pod_level
