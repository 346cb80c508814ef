"""The agent's settings. `nrt scan` and `nrt capture` take those that shape a scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, TOPOLOGY_SCOPES
from nrt_operator.core.topology.document import Options
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES, METHODS
from nrt_operator.core.values import shape
from nrt_operator.core.values.errors import ParseError, SettingError, quote
from nrt_operator.service.settings import PATH, SWITCH, TEXT, Kind, ServiceSettings, choice, duration, number, setting
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles
from nrt_operator.sources.reader_client import ReaderClient

KUBELET_DIR = Path("/var/lib/kubelet")


def _config_uri(value: object) -> str | None:
    if value and not str(value).startswith(("file://", "https://")):
        raise ParseError(f"expected a file:// or https:// address, found {quote(value)}")
    return str(value) if value else None


def _exclude_list(value: object) -> dict[str, list[str]]:
    nodes = shape.mapping(value).items()
    return {str(node): [shape.text(name) for name in shape.sequence(resources)] for node, resources in nodes}


@dataclass(frozen=True)
class AgentSettings(ServiceSettings):
    """Where the agent reads, and what and how it publishes."""

    # Where to read
    node_name: str | None = setting(TEXT, None, "The name of this node.", env="NODE_NAME")
    node_address: str | None = setting(
        TEXT, None, "The kubelet's address, for /configz. By default the Node's own.", env="NODE_ADDRESS"
    )
    sysfs: Path | None = setting(PATH, "/sys", "Where the node's sysfs is mounted.")
    kubelet_state_dir: Path | None = setting(
        PATH, str(KUBELET_DIR), "The kubelet's root folder, for its state files. Empty is off, and gives estimates."
    )
    device_plugin_dir: Path | None = setting(
        PATH, f"{KUBELET_DIR}/device-plugins", "The folder with the device manager's state file. Empty is off."
    )
    podresources_socket: Path | None = setting(
        PATH, None, "The kubelet's socket. By default pod-resources/kubelet.sock in its root folder."
    )
    reader_socket: Path | None = setting(
        PATH, None, "Get the kubelet's files from the `nrt reader` at this socket. By default they are read directly."
    )
    sleep_interval: float = setting(duration(), "60s", "Scan this often even when no event comes. 0 is off.")

    # The kubelet's configuration
    topology_manager_policy: str | None = setting(
        choice(*TOPOLOGY_POLICIES),
        None,
        "Publish this policy, whatever the kubelet's config says.",
        other_keys=["kubelet.topologyManagerPolicy"],
    )
    topology_manager_scope: str | None = setting(
        choice(*TOPOLOGY_SCOPES),
        None,
        "Publish this scope, whatever the kubelet's config says.",
        other_keys=["kubelet.topologyManagerScope"],
    )
    kubelet_config_uri: str | None = setting(
        Kind("URI", _config_uri), None, "Read the kubelet's config only here (file:// or https://)."
    )
    kubelet_config_file: Path | None = setting(
        PATH,
        None,
        "The kubelet's config file or folder of drop-ins, read if /configz can't be. "
        "By default config.yaml in its root folder.",
    )
    kubelet_config_dir: Path | None = setting(PATH, None, "The kubelet's drop-ins. By default <config file>.d.")
    kubelet_insecure_tls: bool = setting(SWITCH, False, "Read /configz without verifying the kubelet's certificate.")
    api_auth_token_file: Path | None = setting(PATH, None, "The token for /configz. By default the agent's own.")

    # What to publish
    pods_fingerprint: bool = setting(SWITCH, True, "Publish the pod-set fingerprint, which a caching scheduler needs.")
    pods_fingerprint_method: str = setting(choice(*METHODS), "all", "Which pods the fingerprint covers.")
    exclusive_resources_rule: str = setting(
        choice(*EXCLUSIVE_RULES), "released", "The scheduler version whose idea of exclusive resources to follow."
    )
    informer_mode: str = setting(choice(*INFORMER_MODES), "Dedicated", "The scheduler's cache.informerMode.")
    container_placement: bool = setting(SWITCH, True, "Publish each container's zone, for NUMA-aware preemption.")
    omit_unmanaged: bool = setting(SWITCH, False, "Leave out cpu or memory when its manager is off, as KAI needs.")
    topology_policies: bool = setting(SWITCH, True, "Fill the deprecated topologyPolicies, which v1alpha1 requires.")
    exclude_list: Mapping[str, list[str]] = setting(
        Kind(None, _exclude_list),
        {},
        "Resources to leave out, by node name or `*`. Both entries apply.",
        other_keys=["resourceExclude"],
    )
    publish_holders: bool = setting(SWITCH, True, "Publish the annotation that `nrt holders` reads.")
    holders_max_bytes: int = setting(number(256, 200 * 1024), 8192, "Cut that annotation at this size.")

    # How to publish
    max_writes_per_second: int = setting(number(1, 1000), 10, "Changes that come faster are written together.")
    oneshot: bool = setting(SWITCH, False, "Publish once and exit. Fails if that takes more than 30 s.")
    no_publish: bool = setting(SWITCH, False, "Log each object and write nothing.")
    trial: bool = setting(SWITCH, False, "Write nothing, and show where the existing object differs from our figures.")

    # Other updaters hide these pods' usage, which overstates what is free.
    watch_namespace: str = setting(TEXT, "*", "Ignored with a warning: every pod's usage counts.")
    pod_exclude: list[object] = setting(
        Kind(None, shape.sequence), [], "Ignored with a warning: every pod's usage counts."
    )

    @cached_property
    def node_files(self) -> NodeFiles:
        return ReaderClient(self.reader_socket) if self.reader_socket else LOCAL_FILES

    @property
    def socket(self) -> Path:
        return self.podresources_socket or (self.kubelet_state_dir or KUBELET_DIR) / "pod-resources/kubelet.sock"

    @property
    def sysfs_root(self) -> Path:
        return self.sysfs or Path("/sys")

    @property
    def ignored(self) -> list[str]:
        given = {"watchNamespace": self.watch_namespace not in ("", "*"), "podExclude": self.pod_exclude}
        return [key for key, is_set in given.items() if is_set]

    def require_node_name(self) -> str:
        if not self.node_name:
            raise SettingError("the node's name is not known; set NODE_NAME or pass --node-name")
        return self.node_name

    def options(self, node_name: str) -> Options:
        return Options(
            fingerprint_method=self.pods_fingerprint_method if self.pods_fingerprint else None,
            exclusive_rule=self.exclusive_resources_rule,
            informer_mode=self.informer_mode,
            container_placement=self.container_placement,
            omit_unmanaged=self.omit_unmanaged,
            excluded_resources=frozenset(self.exclude_list.get("*", []) + self.exclude_list.get(node_name, [])),
            topology_policies=self.topology_policies,
            holders_max_bytes=self.holders_max_bytes if self.publish_holders else None,
        )
