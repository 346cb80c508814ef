"""What must hold at each step of the random walk: the agent's object against the kubelet's ledger and its admission."""

import time
from collections import Counter
from collections.abc import Callable, Set
from random import Random

from .cluster import Cluster
from .kubelet import KUBELET_DIR
from .ledger import Figures, Ledger
from .machine import GI, MI
from .pods import PODS, container, create, manifest, settle
from .services import Agent
from .topology import PATIENCE, Recorder, Version, quantity
from .waiting import wait


class Checks:
    """Without `exact`, the object may be lower than the ledger, within bounds."""

    def __init__(
        self, cluster: Cluster, agent: Agent, topology: Recorder, read_ledger: Callable[[], Ledger], *, exact: bool
    ) -> None:
        self._cluster, self._agent, self._topology = cluster, agent, topology
        self._read_ledger, self._exact = read_ledger, exact
        self._policy = cluster.kubelet.checkpoint("config.yaml")["topologyManagerPolicy"]
        self._truths: list[Figures] = []  # Each that has held since the last rest
        self._checked = 0

    def note_truth(self) -> Ledger:
        ledger = self._read_ledger()
        self._truths.append(ledger.available())
        return ledger

    def rest(self) -> Ledger:
        """The object must come to match the ledger, and must not have passed through anything higher."""
        deadline, matches = time.monotonic() + PATIENCE, 0
        while matches < 2:
            time.sleep(0.04)
            self._agent.require_running()
            mark = self._topology.mark()
            ledger = self.note_truth()
            wrong = self._differences(self._topology.latest, ledger) if mark else ["no object"]
            matches = 0 if wrong else matches + 1
            assert not wrong or time.monotonic() < deadline, "\n".join(wrong) + self._state_files()
        versions, self._checked = self._topology.versions[self._checked : mark], mark
        for resource in self._truths[-1]:
            highest = [max(figures) for figures in zip(*(truth[resource] for truth in self._truths), strict=True)]
            for version in versions:
                found = version.per_zone(resource)
                assert all(map(int.__le__, found, highest)), (
                    f"{resource}: a write offered {found}, and right is at most {highest}\n"
                    f"{version.seen} {version.body}{self._state_files()}"
                )
        assert {version.attribute("topologyManagerPolicy") for version in versions} <= {self._policy}
        del self._truths[:-1]
        return ledger

    def ask_the_kubelet(self, ledger: Ledger, random: Random, just_back: Set[str]) -> None:
        """Checks the object, and this reading of the ledger, against admission itself.

        `just_back` names the app containers of the static pods that were removed and put back a moment ago.
        """
        version = self._topology.latest
        assert self._grants({"name": "probe", "image": "missing"})
        after = self._read_ledger()
        # A kubelet that restarts can refuse a running pod, and tells the API only once its containers have stopped.
        if refused := ledger.pinned_pods() - after.pinned_pods():
            for name in refused:
                self._cluster.kubelet.runtime.finish(name)
                settle(self._cluster, name, "Failed", "Succeeded")  # As its exit codes say, with no word of a refusal
            return
        # A static pod that is back before its old self has ended counts as ended, and is purged if an admission comes.
        if just_back & (ledger.pinned_static_containers() - after.pinned_static_containers()):
            return
        purged = after.written_as_free()
        if not ledger.purge_order_matters():
            assert purged.items() <= ledger.available().items(), f"{purged} after a purge, {ledger.available()} before"
        if self._policy != "single-numa-node":
            return
        resource = random.choice(["cpu", "cpu", *ledger.available()])
        # Every pinned container needs some memory in its zone.
        offers = zip(version.per_zone(resource), version.per_zone("memory"), strict=True)
        most = max((amount for amount, memory in offers if memory >= MI), default=0)
        unit = {"memory": MI, "hugepages-2Mi": 2 * MI, "hugepages-1Gi": GI}.get(resource, 1)
        print("  probe for", most, resource)
        if most:
            assert self._grants(_probe(resource, most)), f"the kubelet refused {most} {resource}"
        if self._exact:
            assert not self._grants(_probe(resource, most + unit)), f"the kubelet has more than {most} {resource}"

    def _differences(self, version: Version, ledger: Ledger) -> list[str]:
        zones = range(self._cluster.machine.nodes)
        pairs = {"accounting": (version.attribute("accounting"), "exact" if self._exact else "estimated")}
        pairs |= {name: (version.per_zone(name, "allocatable"), each) for name, each in ledger.allocatable().items()}
        if self._exact:
            pairs["memory groups"] = (
                {zone: group for zone in zones if (group := version.attribute("memoryGroup", zone))},
                {zone: ",".join(f"node-{n}" for n in group) for zone, group in ledger.memory_groups().items()},
            )
        wrong = [f"{what}: {found}, and right is {right}" for what, (found, right) in pairs.items() if found != right]
        margins = Counter() if self._exact else _unknowable(ledger)
        # Where memory totals can drift, nothing bounds an estimate from below.
        unbounded = not self._exact and self._policy in ("best-effort", "restricted")
        for resource, free in ledger.available().items():
            found = version.per_zone(resource)
            margin = max(free) if unbounded and "/" not in resource and resource != "cpu" else margins[resource]
            if not all(right - margin <= each <= right for each, right in zip(found, free, strict=True)):
                wrong.append(f"{resource} available: {found}, and right is {free} less up to {margin}")
        return wrong

    def _grants(self, probe: dict) -> bool:
        """Whether the resource managers accept it. The node-wide totals, which say `OutOf...`, come after them."""
        cluster = self._cluster
        create(cluster, manifest("probe", probe))
        status = settle(cluster, "probe", "Pending", "Failed")
        cluster.api.delete(f"{PODS}/probe?gracePeriodSeconds=0")
        self.note_truth()
        wait("the probe gone", lambda: "probe" not in cluster.kubelet.listed(), every=0.04)
        return status["phase"] == "Pending" or status["reason"].startswith("OutOf")

    def _state_files(self) -> str:
        pods = {pod["metadata"]["uid"]: pod["metadata"]["name"] for pod in Ledger(self._cluster).live_pods}
        files = [*KUBELET_DIR.glob("*_state"), *KUBELET_DIR.glob("device-plugins/*_checkpoint")]
        latest = self._topology.latest.body if self._topology.versions else {"metadata": {}}
        seen = [pods, self._cluster.kubelet.listed(), latest["metadata"].get("annotations"), latest.get("attributes")]
        return "\n".join(["", *map(str, seen), *(path.read_text() for path in files)])


def _unknowable(ledger: Ledger) -> Counter[str]:
    """How far an estimate may fall short: by what init containers asked for, and by memory that spans zones."""
    margins: Counter[str] = Counter()
    for block in ledger.spanning_blocks():
        margins[block["type"]] += block["size"]
    for pod in ledger.live_pods:
        for each in pod["spec"].get("initContainers", []):
            limits = {} if each.get("restartPolicy") else each["resources"]["limits"]
            margins.update({name: quantity(amount) for name, amount in limits.items() if not amount.endswith("m")})
    return margins


def _probe(resource: str, amount: int) -> dict:
    """Its image can't be pulled, so it is admitted and never starts."""
    return container("probe", "10m", "1Mi", {resource: amount}, image="missing")
