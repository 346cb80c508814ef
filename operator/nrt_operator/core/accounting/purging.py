"""Finds out whether the kubelet releases what ended pods held.

It purges them before each admission, and CPUs every 10 s, but only once all its pod sources are ready
(removeStaleState in cpumanager/cpu_manager.go and memorymanager/memory_manager.go). A `staticPodPath` that it can't
read is never ready. Nothing reports that, so it has to be seen: an entry that outlasts its purge is overdue.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from nrt_operator.core.accounting.holdings import Holding
from nrt_operator.core.accounting.snapshot import Snapshot

CPU_PURGE_SECONDS = 12.0  # The default cpuManagerReconcilePeriod, and time for the round itself

Entry = tuple[str, str]  # A field of Ledgers, and a UID


@dataclass(frozen=True)
class Purging:
    """What the scans since the kubelet's start have shown."""

    proven: bool = False  # An ended pod was purged. Sources that are ready stay so.
    overdue: frozenset[Entry] | None = frozenset()  # None: an earlier agent found some, so take all that are there.
    ended_since: Mapping[Entry, float] = field(default_factory=dict)
    uids: Mapping[str, Set[str]] = field(default_factory=dict)  # Those in each state file at the last scan

    @property
    def believed(self) -> bool:
        return self.overdue == frozenset()

    def after_restart(self) -> "Purging":
        """The cause may still be there, so what was overdue stays so until it goes."""
        return Purging(overdue=self.overdue)

    def seconds_to_verdict(self, now: float) -> float | None:
        """When the next ended pod's CPUs must have been purged."""
        waits = (since + CPU_PURGE_SECONDS - now for (kind, _), since in self.ended_since.items() if kind == "cpu")
        return min((wait for wait in waits if wait > 0), default=None)

    def observe(self, snapshot: Snapshot, holdings: Iterable[Holding], now: float) -> "Purging":
        if self.proven:
            return self
        uids = {kind: ledger.pods.keys() for kind, ledger in snapshot.ledgers.readable.items()}
        if any(kind in uids and uid not in uids[kind] for kind, uid in self.ended_since):
            return Purging(proven=True)
        live = {holding.uid for holding in holdings if not holding.ended}
        ended = {
            (kind, uid): self.ended_since.get((kind, uid), now)
            for kind in uids
            for uid in uids[kind]
            if uid not in live
        }
        before = ended.keys() if self.overdue is None else self.overdue
        overdue = {entry for entry in before if entry in ended or (entry[0] not in uids and self.overdue)}
        # The first pods after a start are admitted before the API server counts as ready.
        if not snapshot.kubelet_just_started:
            admitted_in = {kind for kind in uids.keys() & self.uids.keys() if uids[kind] - self.uids[kind]}
            overdue |= {entry for entry in ended.keys() & self.ended_since.keys() if entry[0] in admitted_in}
        late = {entry for entry, since in ended.items() if entry[0] == "cpu" and now - since >= CPU_PURGE_SECONDS}
        # Up to 1.31 the CPU manager spares the pod that it admitted last, as its `pendingAdmissionPod`.
        spared = 0 if (snapshot.node.kubelet_version or (0, 0)) >= (1, 32) else 1
        return Purging(False, frozenset(overdue | late if len(late) > spared else overdue), ended, uids)
