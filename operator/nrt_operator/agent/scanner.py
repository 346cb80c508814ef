"""Reads the node into a snapshot, and describes it."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from nrt_operator.agent.device_classes import read_dra_resources
from nrt_operator.agent.kubelet_run import KubeletRun
from nrt_operator.agent.refusals import Refusal
from nrt_operator.agent.running_config import choose_config
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.device_set import NO_DEVICES
from nrt_operator.core.accounting.figures import Account
from nrt_operator.core.accounting.holdings import remember_listed
from nrt_operator.core.accounting.managers import find_managers
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod, is_static_uid
from nrt_operator.core.accounting.snapshot import DeviceLedger, Grants, KubeletConfig, Machine, Node, Snapshot
from nrt_operator.core.topology.document import (
    describe,
    if_ours,
    published_attributes,
    published_config,
    published_resources,
)
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import KubeletConfigError, KubeletStartingError, StateFileError
from nrt_operator.kube.login import Login
from nrt_operator.sources.kubelet_state import KubeletState
from nrt_operator.sources.podresources import PodResources, kubelet_start_time
from nrt_operator.sources.sysfs import read_machine, read_online_cpus

SYSFS_SECONDS = 30.0  # How long a reading of sysfs is used, while the same CPUs are online
DEVICE_CLASS_SECONDS = 30.0  # How long a list of the DeviceClasses is used

_CHECK_SOURCES = "check that it can read its staticPodPath and reach the API server"


@dataclass(frozen=True)
class Scan:
    """One look at the node: what was read, the object that follows from it, and what was amiss."""

    snapshot: Snapshot
    document: Document
    account: Account
    config_error: KubeletConfigError | None = None
    state_error: StateFileError | None = None
    recheck_after: float | None = None  # Seconds until another scan is due, even if no event comes
    starting: KubeletStartingError | None = None  # Set while the figures don't hold for a new pod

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
        return not (unsure or may_return or self.snapshot.kubelet_just_started or self.starting)


class Scanner:
    """Scans one node again and again, and keeps what one scan must know of those before it."""

    def __init__(self, settings: AgentSettings, login: Login, clock: Callable[[], float] = time.monotonic) -> None:
        self.state = KubeletState(settings.kubelet_state_dir, settings.device_plugin_dir, settings.node_files)
        self.kubelet = PodResources(settings.socket)
        self._settings, self._login, self._clock = settings, login, clock
        self._options = settings.options(settings.require_node_name())
        self._caches = PodCaches()
        self._run = KubeletRun(-1, settings, login, clock)
        self._last: Scan | None = None  # Of a scan that asked the kubelet, unless a later attempt failed
        self._latest: Scan | None = None  # That one, or a later rescan
        self._last_listed: Mapping[str, Grants] = {}
        self._last_devices = NO_DEVICES
        self._plugin_resources: frozenset[str] = frozenset()
        self._machine: Machine | None = None
        self._machine_read = 0.0
        self._online_cpus: str | None = None
        self._dra_resources: frozenset[str] = frozenset()
        self._dra_read: float | None = None

    async def scan(
        self, node: Node, pods: Sequence[Pod], published: Document | None, refusals: deque[Refusal] | None = None
    ) -> Scan:
        """Takes the pods, asks the kubelet, and then reads the state files. It empties `refusals`.

        In that order, the figures include every pod in the fingerprint, and the init containers of every listed pod.
        """
        self._last, published = None, if_ours(published)
        started = kubelet_start_time(self._settings.socket)
        if started != self._run.started:
            self._run, self._machine = KubeletRun(started, self._settings, self._login, self._clock), None
        just_started, last_resources = self._run.just_started, published_resources(published)
        threads = published_attributes(published).get(names.THREADS_PER_CORE, "")
        machine = _as_the_kubelet_read_it(self._read_machine(), node, threads)
        await self._run.ask(node)
        # A kubelet that starts has no devices until their plugins register, and that is no move to DRA.
        plugin_is_away = bool(last_resources & node.exhausted_devices) and not just_started
        if plugin_is_away:
            await self._find_dra_resources()

        async with self.kubelet.turn:
            earlier = self.state.read()
            listed, allocatable = await self.kubelet.ask(sum(node.device_capacity.values()))
            ledgers = self.state.read()
        if kubelet_start_time(self._settings.socket) != started:
            raise KubeletStartingError("the kubelet restarted during the scan")

        registered = ledgers.devices.resources if isinstance(ledgers.devices, DeviceLedger) else frozenset()
        self._plugin_resources = self._plugin_resources & node.resources | registered | allocatable.devices.resources
        self._run.observe(ledgers)
        snapshot = Snapshot(
            node=node,
            machine=machine,
            config=self._run.config.config,
            allocatable=allocatable,
            listed=listed,
            ledgers=ledgers,
            pods=tuple(pods),
            kubelet_just_started=just_started,
            last_listed=self._last_listed,
            last_resources=last_resources,
            last_devices=self._last_devices,
            plugin_resources=self._plugin_resources,
            dra_resources=self._dra_resources,
            changing_uids=ledgers.grown_since(earlier),
            kubelet_purges=self._run.purges,
        )
        config, config_error = self._confirm_config(snapshot, published_config(published))
        self._run.check_if_up(snapshot)
        scan = self._describe(replace(snapshot, config=config), config_error)
        if refusals and self._run.check_refusals(refusals, config, node):
            scan = self._describe(replace(snapshot, config=None), self._run.contradicted)
        self._last = self._latest = scan
        self._last_listed, self._last_devices = remember_listed(snapshot), scan.account.known_devices
        return scan

    def rescan(self, node: Node, pods: Sequence[Pod]) -> Scan | None:
        """A scan from the pods and the state files, with the kubelet's last answers. None if that won't do.

        Every grant passes through a state file. The kubelet is needed only to tell whether a pod that the API
        doesn't know is still there.
        """
        last = self._last
        if last is None or node != last.snapshot.node or not (last.account.exact and last.settled):
            return None
        ledgers = self.state.reread()
        self._run.observe(ledgers)
        snapshot = replace(
            last.snapshot, pods=tuple(pods), ledgers=ledgers, changing_uids=frozenset(), kubelet_purges=self._run.purges
        )
        if not snapshot.unknown_uids <= last.snapshot.unknown_uids:
            return None
        # An admission begins with the purge of ended pods. Describing that would delay the grant that follows it.
        if self._latest and self._latest.snapshot.kubelet_purges and _same_holders(snapshot, self._latest.snapshot):
            return self._latest
        try:
            scan = self._describe(snapshot, last.config_error)
        except KubeletStartingError:
            return None
        self._latest = scan if scan.account.exact and scan.settled else None
        return self._latest

    def _confirm_config(
        self, snapshot: Snapshot, published: KubeletConfig | None
    ) -> tuple[KubeletConfig | None, KubeletConfigError | None]:
        """The config to publish, or why there is none."""
        managers, version = find_managers(snapshot), snapshot.node.kubelet_version
        if self._run.contradicted:
            return None, self._run.contradicted
        try:
            return choose_config(self._run.config, self._settings, managers, version, published), None
        except KubeletConfigError as error:
            return None, error

    def _describe(self, snapshot: Snapshot, config_error: KubeletConfigError | None) -> Scan:
        document, account = describe(snapshot, self._options, self._caches)
        self._run.remember(document)
        starting = None
        if not self._run.is_up:
            starting = KubeletStartingError("waiting for the kubelet to start and to report its pods")
        elif snapshot.kubelet_purges is False and account.missing_ledgers:  # Only they would show what it keeps.
            starting = KubeletStartingError(f"waiting for the kubelet's pod sources; {_CHECK_SOURCES}")
        state_error, recheck_after = self._state_error(snapshot, account), self._run.seconds_to_next_question
        return Scan(snapshot, document, account, config_error, state_error, recheck_after, starting)

    def _read_machine(self) -> Machine:
        root, now = self._settings.sysfs_root, self._clock()
        online = read_online_cpus(root)
        if self._machine is None or online != self._online_cpus or now - self._machine_read > SYSFS_SECONDS:
            self._machine, self._machine_read, self._online_cpus = read_machine(root), now, online
        return self._machine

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
        if snapshot.kubelet_purges is False:
            messages.append(
                f"the kubelet keeps what ended pods held, as it does until its pod sources are ready; {_CHECK_SOURCES}"
            )
        elif any(holding.ended for holding in account.holdings):
            why = self._run.why_no_proof or "it has no address"
            messages.append(f"ended pods count as holders until the kubelet is seen to purge one: {why}")
        pod = "/".join(min(account.in_doubt, default=()))
        return StateFileError("; ".join(messages), pod=pod) if messages else None


def _same_holders(one: Snapshot, other: Snapshot) -> bool:
    """Whether the two differ only in pods that hold nothing yet, and in what ended pods have left in the files."""

    def holders(snapshot: Snapshot) -> list[tuple[Pod, Grants | None]]:
        recorded = snapshot.ledgers.pods
        return [
            (pod, None if pod.finished else recorded.get(pod.uid))
            for pod in snapshot.pods
            if pod.admitted or pod.phase != "Pending" or pod.uid in recorded
        ]

    return one.ledgers.readable.keys() == other.ledgers.readable.keys() and holders(one) == holders(other)


def _as_the_kubelet_read_it(machine: Machine, node: Node, published_threads: str) -> Machine:
    """The kubelet reads its cores once. Its Node's capacity shows whether CPUs have come or gone since."""
    if node.cpu_capacity is None or node.cpu_capacity == len(machine.node_of_cpu) or not machine.cores:
        return machine
    known = published_threads.isdecimal() and len(published_threads) < 5
    threads = int(published_threads) if known else node.cpu_capacity // machine.cores
    return replace(machine, threads_per_core=max(1, threads), siblings=None)
