"""Reads the node into a snapshot, and describes it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from nrt_operator.agent.running_config import ConfigReading, choose_config, find_config
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.figures import Account
from nrt_operator.core.accounting.holdings import remember_listed
from nrt_operator.core.accounting.managers import find_managers
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import Device, Grants, Machine, Node, Snapshot
from nrt_operator.core.topology.document import Document, describe, published_config, published_resources
from nrt_operator.core.values.errors import KubeletConfigError, KubeletStartingError, StateFileError
from nrt_operator.kube.login import Login
from nrt_operator.sources.kubelet_state import KubeletState
from nrt_operator.sources.podresources import ask_kubelet, kubelet_start_time
from nrt_operator.sources.sysfs import read_machine

STARTUP_SECONDS = 3.0  # How long a kubelet's silence counts as not having started
SYSFS_SECONDS = 30.0  # How long a reading of sysfs is used
CONFIG_RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class Scan:
    snapshot: Snapshot
    document: Document
    account: Account
    config_error: KubeletConfigError | None = None
    state_error: StateFileError | None = None
    recheck_after: float | None = None  # Seconds until another scan is due, even if no event comes

    @property
    def settled(self) -> bool:
        """False if the kubelet's answers may change with no event to tell of it."""
        strangers = any(holding.pod is None for holding in self.account.holdings)
        return not (strangers or self.snapshot.kubelet_just_started or self.config_error)


class Scanner:
    def __init__(self, settings: AgentSettings, login: Login, clock: Callable[[], float] = time.monotonic) -> None:
        self.state = KubeletState(settings.kubelet_state_dir, settings.device_plugin_dir)
        self._settings, self._login, self._clock = settings, login, clock
        self._caches = PodCaches()
        self._last_devices: frozenset[Device] = frozenset()
        self._options = settings.options(settings.require_node_name())
        self._last: Scan | None = None  # Of a scan that asked the kubelet, unless a later attempt failed
        self._last_listed: Mapping[str, Grants] = {}
        self._kubelet_started = 0.0
        self._machine: Machine | None = None
        self._machine_read = 0.0
        self._found: ConfigReading | None = None
        self._config_read = 0.0
        self._config_provisional = False

    async def scan(self, node: Node, pods: Sequence[Pod], published: Document | None) -> Scan:
        """The pods come first, then the state files, then the kubelet, so that each covers all of the one before."""
        self._last = None
        started = kubelet_start_time(self._settings.socket)
        if started != self._kubelet_started:
            self._kubelet_started, self._machine, self._found = started, None, None
        just_started = 0 <= time.time() - started < STARTUP_SECONDS
        machine, found = self._read_machine(), await self._find_config(node, just_started)
        ledgers = self.state.read()
        listed, allocatable = await ask_kubelet(self._settings.socket)
        if kubelet_start_time(self._settings.socket) != started:
            raise KubeletStartingError("the kubelet restarted during the scan")

        snapshot = Snapshot(
            node=node,
            machine=machine,
            config=found.config,
            allocatable=allocatable,
            listed=listed,
            ledgers=ledgers,
            pods=tuple(pods),
            kubelet_just_started=just_started,
            last_listed=self._last_listed,
            last_resources=published_resources(published),
            last_devices=self._last_devices,
        )
        config, config_error = choose_config(
            found, self._settings, find_managers(snapshot), published_config(published)
        )
        snapshot = replace(snapshot, config=config)
        document, account = describe(snapshot, self._options, self._caches)
        self._last_devices = account.known_devices
        self._last_listed = remember_listed(snapshot)
        self._last = Scan(snapshot, document, account, config_error, self._state_error(account))
        if config_error and self._clock() - self._config_read > CONFIG_RETRY_SECONDS:
            self._found = None
        return self._last

    def rescan(self, node: Node, pods: Sequence[Pod]) -> Scan | None:
        """A scan from the pods and the state files, with the kubelet's last answers. None if that won't do.

        Every grant passes through a state file, so the kubelet adds only which of the pods that the
        API doesn't know are still there.
        """
        last = self._last
        if last is None or node != last.snapshot.node or not (last.account.exact and last.settled):
            return None
        snapshot = replace(last.snapshot, pods=tuple(pods), ledgers=self.state.read())
        if not snapshot.unknown_uids <= last.snapshot.unknown_uids:
            return None
        try:
            scan = Scan(snapshot, *describe(snapshot, self._options, self._caches))
        except KubeletStartingError:
            return None
        return scan if scan.account.exact and scan.settled else None

    def _read_machine(self) -> Machine:
        if self._machine is None or self._clock() - self._machine_read > SYSFS_SECONDS:
            self._machine, self._machine_read = read_machine(self._settings.sysfs_root), self._clock()
        return self._machine

    async def _find_config(self, node: Node, just_started: bool) -> ConfigReading:
        """Read once for each start of the kubelet, whose socket can open a moment before /configz does."""
        found = self._found
        if found is None or (found.failures and self._config_provisional and not just_started):
            found = self._found = await find_config(self._settings, self._login, node, self._kubelet_started)
            self._config_read, self._config_provisional = self._clock(), just_started
        return found

    def _state_error(self, account: Account) -> StateFileError | None:
        problems = self.state.problems()
        if reasons := [reason for name in account.missing_ledgers if (reason := problems[name])]:
            return StateFileError(
                f"the figures are cautious estimates: {'; '.join(reasons)}; "
                "check --kubelet-state-dir and --device-plugin-dir"
            )
        return None
