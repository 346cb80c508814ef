"""Reads the node into a snapshot, and describes it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from nrt_operator.agent.device_classes import read_dra_resources
from nrt_operator.agent.running_config import ConfigReading, choose_config, find_config
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.figures import Account
from nrt_operator.core.accounting.holdings import remember_listed
from nrt_operator.core.accounting.managers import find_managers
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod, is_static_uid
from nrt_operator.core.accounting.purging import Purging
from nrt_operator.core.accounting.snapshot import Device, Grants, Machine, Node, Snapshot
from nrt_operator.core.topology.document import describe, published_attributes, published_config, published_resources
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import KubeletConfigError, KubeletStartingError, StateFileError
from nrt_operator.kube.login import Login
from nrt_operator.sources.kubelet_state import KubeletState
from nrt_operator.sources.podresources import ask_kubelet, kubelet_start_time
from nrt_operator.sources.sysfs import read_machine, read_online_cpus

STARTUP_SECONDS = 3.0  # How long a kubelet's silence counts as not having started
SYSFS_SECONDS = 30.0  # How long a reading of sysfs is used, while the same CPUs are online
CONFIG_RETRY_SECONDS = 1.0
DEVICE_CLASS_SECONDS = 30.0  # How long a list of the DeviceClasses is used


@dataclass(frozen=True)
class Scan:
    """One look at the node: what was read, the object that follows from it, and what was amiss."""

    snapshot: Snapshot
    document: Document
    account: Account
    config_error: KubeletConfigError | None = None
    state_error: StateFileError | None = None
    recheck_after: float | None = None  # Seconds until another scan is due, even if no event comes

    @property
    def settled(self) -> bool:
        """False if the kubelet's answers may change with no event to tell of it."""
        unsure = any(
            holding.pod is None or holding.pod.outdated_mirror or holding.in_doubt
            for holding in self.account.holdings
            if not holding.ended
        )
        # A static pod that comes back before its entries are purged takes them up again without a write.
        may_return = any(map(is_static_uid, self.snapshot.unknown_uids))
        return not (unsure or may_return or self.snapshot.kubelet_just_started or self.config_error)


class Scanner:
    """Scans one node again and again, and keeps what one scan must know of those before it."""

    def __init__(self, settings: AgentSettings, login: Login, clock: Callable[[], float] = time.monotonic) -> None:
        self.state = KubeletState(settings.kubelet_state_dir, settings.device_plugin_dir, settings.node_files)
        self._settings, self._login, self._clock = settings, login, clock
        self._options = settings.options(settings.require_node_name())
        self._caches = PodCaches()
        self._last: Scan | None = None  # Of a scan that asked the kubelet, unless a later attempt failed
        self._last_listed: Mapping[str, Grants] = {}
        self._last_devices: frozenset[Device] = frozenset()
        self._purging = Purging()
        self._first_scan = True
        self._kubelet_started = 0.0
        self._machine: Machine | None = None
        self._machine_read = 0.0
        self._online_cpus: str | None = None
        self._config: ConfigReading | None = None
        self._config_read = 0.0
        self._config_provisional = False
        self._dra_resources: frozenset[str] = frozenset()
        self._dra_read: float | None = None

    async def scan(self, node: Node, pods: Sequence[Pod], published: Document | None) -> Scan:
        """Takes the pods, asks the kubelet, and then reads the state files.

        In that order, the figures include every pod in the fingerprint, and the init containers of every listed pod.
        """
        self._last = None
        started, attributes = kubelet_start_time(self._settings.socket), published_attributes(published)
        if started != self._kubelet_started:
            self._kubelet_started, self._machine, self._config = started, None, None
            self._purging = self._purging.after_restart()
        if self._first_scan and attributes.get(names.ENDED_PODS) == names.HELD:
            self._purging = Purging(overdue=None)
        just_started = 0 <= time.time() - started < STARTUP_SECONDS  # A file's time is on the wall clock.
        machine = _as_the_kubelet_read_it(self._read_machine(), node, attributes.get(names.THREADS_PER_CORE, ""))
        reading, last_resources = await self._find_config(node, just_started), published_resources(published)
        # A kubelet that starts has no devices until their plugins register, and that is no move to DRA.
        plugin_is_away = bool(last_resources & node.exhausted_devices) and not just_started
        if plugin_is_away:
            await self._find_dra_resources()

        earlier = self.state.read()
        listed, allocatable = await ask_kubelet(self._settings.socket)
        ledgers = self.state.read()
        if kubelet_start_time(self._settings.socket) != started:
            raise KubeletStartingError("the kubelet restarted during the scan")

        snapshot = Snapshot(
            node=node,
            machine=machine,
            config=reading.config,
            allocatable=allocatable,
            listed=listed,
            ledgers=ledgers,
            pods=tuple(pods),
            kubelet_just_started=just_started,
            last_listed=self._last_listed,
            last_resources=last_resources,
            last_devices=self._last_devices,
            dra_resources=self._dra_resources,
            changing_uids=ledgers.grown_since(earlier),
        )
        config, config_error = choose_config(
            reading, self._settings, find_managers(snapshot), published_config(published)
        )
        scan = self._last = self._describe(replace(snapshot, config=config), config_error)
        self._last_listed, self._last_devices = remember_listed(snapshot), scan.account.known_devices
        self._first_scan = False
        if config_error and self._clock() - self._config_read > CONFIG_RETRY_SECONDS:
            self._config = None
        return scan

    def rescan(self, node: Node, pods: Sequence[Pod]) -> Scan | None:
        """A scan from the pods and the state files, with the kubelet's last answers. None if that won't do.

        Every grant passes through a state file. The kubelet is needed only to tell whether a pod that the API
        doesn't know is still there.
        """
        last = self._last
        if last is None or node != last.snapshot.node or not (last.account.exact and last.settled):
            return None
        snapshot = replace(last.snapshot, pods=tuple(pods), ledgers=self.state.read(), changing_uids=frozenset())
        if not snapshot.unknown_uids <= last.snapshot.unknown_uids:
            return None
        try:
            scan = self._describe(snapshot)
        except KubeletStartingError:
            return None
        return scan if scan.account.exact and scan.settled else None

    def _describe(self, snapshot: Snapshot, config_error: KubeletConfigError | None = None) -> Scan:
        now = self._clock()
        if snapshot.kubelet_purges != self._purging.believed:
            snapshot = replace(snapshot, kubelet_purges=self._purging.believed)
        document, account = describe(snapshot, self._options, self._caches)
        self._purging = self._purging.observe(snapshot, account.holdings, now)
        if snapshot.kubelet_purges != self._purging.believed:
            snapshot = replace(snapshot, kubelet_purges=self._purging.believed)
            document, account = describe(snapshot, self._options, self._caches)
        state_error = self._state_error(snapshot, account)
        return Scan(snapshot, document, account, config_error, state_error, self._purging.seconds_to_verdict(now))

    def _read_machine(self) -> Machine:
        root, now = self._settings.sysfs_root, self._clock()
        online = read_online_cpus(root)
        if self._machine is None or online != self._online_cpus or now - self._machine_read > SYSFS_SECONDS:
            self._machine, self._machine_read, self._online_cpus = read_machine(root), now, online
        return self._machine

    async def _find_config(self, node: Node, just_started: bool) -> ConfigReading:
        """Read once for each start of the kubelet, whose socket can open a moment before /configz does."""
        reading = self._config
        if reading is None or (reading.failures and self._config_provisional and not just_started):
            reading = self._config = await find_config(self._settings, self._login, node, self._kubelet_started)
            self._config_read, self._config_provisional = self._clock(), just_started
        return reading

    async def _find_dra_resources(self) -> None:
        if self._dra_read is None or self._clock() - self._dra_read > DEVICE_CLASS_SECONDS:
            self._dra_read = self._clock()
            if (resources := await read_dra_resources(self._login)) is not None:
                self._dra_resources = resources

    def _state_error(self, snapshot: Snapshot, account: Account) -> StateFileError | None:
        problems, messages = self.state.problems(), []
        if reasons := [reason for name in account.missing_ledgers if (reason := problems[name])]:
            messages.append(
                f"the figures are cautious estimates: {'; '.join(reasons)}; "
                "check --kubelet-state-dir and --device-plugin-dir"
            )
        if account.in_doubt and not snapshot.kubelet_just_started:
            messages.append("the kubelet doesn't report a pod, so its requests count in every zone")
        if not snapshot.kubelet_purges:
            messages.append(
                "the kubelet keeps what ended pods held, as it does while one of its pod sources isn't ready; "
                "check that it can read its staticPodPath and reach the API server"
            )
        pod = "/".join(min(account.in_doubt, default=()))
        return StateFileError("; ".join(messages), pod=pod) if messages else None


def _as_the_kubelet_read_it(machine: Machine, node: Node, published_threads: str) -> Machine:
    """The kubelet reads its cores once. Its Node's capacity shows whether CPUs have come or gone since."""
    if node.cpu_capacity is None or node.cpu_capacity == len(machine.node_of_cpu) or not machine.cores:
        return machine
    known = published_threads.isdecimal() and len(published_threads) < 5
    threads = int(published_threads) if known else node.cpu_capacity // machine.cores
    return replace(machine, threads_per_core=max(1, threads), siblings=None)
