"""Priority classes and budgets, and a soak of preemptions judged by brute force on the kubelets' state files."""

import json
import time
from collections import Counter
from itertools import combinations
from random import Random
from typing import NamedTuple

from nrt_operator.core.values.cpuset import parse_cpu_list

from .api import Api
from .fleet import Fleet, complaint, outcome
from .pods import PODS, container, create, delete, manifest
from .random_pods import GPU
from .waiting import wait

CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
EVENTS = "/api/v1/namespaces/default/events?fieldSelector=reason=Preempted"
_DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"

# Each pair of kubelets is a pool, and each pool has a preemption of its own going on.
POOLS = (
    ({"topologyManagerPolicy": "single-numa-node"}, {"topologyManagerPolicy": "restricted"}),
    ({"topologyManagerPolicy": "restricted", "topologyManagerScope": "pod"}, {"topologyManagerPolicy": "best-effort"}),
    ({"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"}, {"topologyManagerPolicy": "none"}),
)
_URGENT = 100
_ZONES = ({"cpu": 15, GPU: 4}, {"cpu": 16, GPU: 4})


def priority_class(api: Api, value: int, *, preempts: bool = True) -> str:
    """Makes the class if need be, and returns its name."""
    name = f"priority-{value}" if preempts else f"patient-{value}"
    if not api.exists(f"{CLASSES}/{name}"):
        policy = "PreemptLowerPriority" if preempts else "Never"
        api.create(CLASSES, {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy})
    return name


class _Tenant(NamedTuple):
    name: str
    app: str
    priority: int
    zone: int
    amounts: dict[str, int]


class _Node(NamedTuple):
    aligns: bool
    tenants: list[_Tenant]

    def fits(self, wanted: dict[str, int], victims: tuple[_Tenant, ...]) -> bool:
        staying = [each for each in self.tenants if each not in victims]
        return any(
            all(
                sum(_ZONES[zone][name] for zone in zones) - sum(t.amounts[name] for t in staying if t.zone in zones)
                >= size
                for name, size in wanted.items()
            )
            for zones in ([(0,), (1,)] if self.aligns else [(0, 1)])
        )


class PreemptionSoak:
    """Deployments overfill each pool, and urgent pods come and go. Now and then the extender is killed."""

    def __init__(self, fleet: Fleet, seed: int, pools: int) -> None:
        self.fleet, self.api, self.random, self.tally = fleet, fleet.api, Random(seed), Counter()
        kubelets = [settings for pool in POOLS[:pools] for settings in pool]
        fleet.start(*kubelets)
        self._aligns = {
            name: settings["topologyManagerPolicy"] in ("single-numa-node", "restricted")
            for name, settings in zip(fleet.nodes, kubelets, strict=True)
        }
        self._pools = {f"pool-{number}": list(fleet.nodes)[2 * number : 2 * number + 2] for number in range(pools)}
        for pool, nodes in self._pools.items():
            for node in nodes:
                self.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {"pool": pool}}})
            for number in range(5):
                self._deploy(pool, number)

    def run(self, preemptions: int) -> Counter[str]:
        while self.tally["preemptions"] < preemptions:
            self._round()
        return self.tally

    def _deploy(self, pool: str, number: int) -> None:
        """Its pods never preempt, so every victim is an urgent pod's."""
        random, name = self.random, f"{pool}-app-{number}"
        image = "stubborn" if number % 3 == 1 else "app"
        app = container("app", random.randint(3, 8), more={GPU: random.randint(0, 2)}, image=image)
        spec = manifest("", app, nodeName=None, nodeSelector={"pool": pool}, terminationGracePeriodSeconds=2)["spec"]
        spec["priorityClassName"] = priority_class(self.api, random.randint(1, 3), preempts=False)
        selector, template = {"matchLabels": {"app": name}}, {"metadata": {"labels": {"app": name}}, "spec": spec}
        body = {"metadata": {"name": name}, "spec": {"replicas": 3, "selector": selector, "template": template}}
        self.api.create(_DEPLOYMENTS, body)
        if number < 2:
            self.api.create(BUDGETS, {"metadata": {"name": name}, "spec": {"selector": selector, "minAvailable": 2}})

    def _round(self) -> None:
        before, allowed = self._when_still()
        self.api.delete(EVENTS)
        urgent = {}
        for pool, names in self._pools.items():
            nodes = [self._node(name, before) for name in names]
            wanted = {"cpu": self.random.randint(7, 15), GPU: self.random.randint(0, 4)}
            urgent[pool] = wanted, nodes, min(_costs(nodes, wanted, allowed))
        for pool, (wanted, _, _) in urgent.items():
            app = container("app", wanted["cpu"], more={GPU: wanted[GPU]})
            extra = {"nodeSelector": {"pool": pool}, "priorityClassName": priority_class(self.api, _URGENT)}
            self.fleet.submit(manifest(pool, app, **extra))
        if self.tally["rounds"] % 5 == 1:
            time.sleep(self.random.uniform(0, 0.15))  # About when it marks and deletes
            self.fleet.extender.kill()
            self.fleet.extender.start()
            self.tally["kills"] += 1
            # If it found the extender down, the scheduler preempts on a full node again only once some pod has gone.
            create(self.fleet.cluster, manifest("bystander", {"name": "app", "image": "app"}, nodeName="n0"))
            delete(self.fleet.cluster, "bystander", force=True)
        after = wait("every urgent pod", self._pods_once_urgent_ones_run, 90, every=0.2)
        lost = {
            name for name, pod in before.items() if name not in after or "deletionTimestamp" in after[name]["metadata"]
        }
        lost |= {event["involvedObject"]["name"] for event in self.api.items(EVENTS)}
        for pool, (wanted, nodes, cheapest) in urgent.items():
            victims = [each for node in nodes for each in node.tenants if each.name in lost]
            story = f"{pool} wanted {wanted}, {lost} went, with {allowed} allowed, of {nodes}"
            assert len(victims) == sum(name.startswith(pool) for name in lost), f"a newcomer was preempted: {story}"
            assert _cost(victims, allowed) == cheapest, f"{cheapest} would have done: {story}"
            self.tally.update({"preemptions": bool(victims), "victims": len(victims), "violations": cheapest[0]})
            self.api.delete(f"{PODS}/{pool}")
        self.tally["rounds"] += 1

    def _pods(self) -> dict[str, dict]:
        pods = self.fleet.pods()
        refused = {name: pod["status"] for name, pod in pods.items() if outcome(pod) == "refused"}
        assert not refused, refused
        return pods

    def _pods_once_urgent_ones_run(self) -> dict[str, dict]:
        pods = self._pods()
        if waiting := {pool: complaint(pods[pool]) for pool in self._pools if outcome(pods[pool]) != "admitted"}:
            raise LookupError(waiting)
        return pods

    def _when_still(self) -> tuple[dict[str, dict], dict[str, int]]:
        """The pods and what each budget allows, once every pod that has room runs and the budgets show it."""
        still = {"state": None, "since": 0.0}

        def settled() -> tuple | None:
            pods = self._pods()
            bound = {name: pod for name, pod in pods.items() if pod["spec"].get("nodeName")}
            running = Counter(pod["metadata"].get("labels", {}).get("app") for pod in bound.values())
            budgets = {each["metadata"]["name"]: each["status"] for each in self.api.items(BUDGETS)}
            nodes = {name: self._node(name, bound) for name in self.fleet.nodes}
            busy = (
                len(pods) != 15 * len(self._pools)
                or any("deletionTimestamp" in pod["metadata"] or outcome(pod) == "on its way" for pod in pods.values())
                or any(status["currentHealthy"] != running[app] for app, status in budgets.items())
                or any(
                    nodes[node].fits(_amounts(pod), ())
                    for name, pod in pods.items()
                    if name not in bound
                    for node in self._pools[pod["spec"]["nodeSelector"]["pool"]]
                )
            )
            if busy or bound.keys() != still["state"]:
                still.update(state=set(bound), since=time.monotonic())
            allowed = {app: status["disruptionsAllowed"] for app, status in budgets.items()}
            return (bound, allowed) if time.monotonic() - still["since"] > 0.5 else None

        return wait("every pod that has room to run", settled, 90, every=0.2)

    def _node(self, name: str, pods: dict[str, dict]) -> _Node:
        entries = json.loads((self.fleet.cluster.dir / name / "root/cpu_manager_state").read_text()).get("entries", {})
        in_zone_1, tenants = set(self.fleet.cluster.machine.cpus(1)), []
        for pod in pods.values():
            if pod["spec"]["nodeName"] == name:
                metadata, cpus = pod["metadata"], parse_cpu_list(entries[pod["metadata"]["uid"]]["app"])
                app = metadata.get("labels", {}).get("app")
                tenants.append(
                    _Tenant(metadata["name"], app, pod["spec"]["priority"], int(cpus <= in_zone_1), _amounts(pod))
                )
        return _Node(self._aligns[name], tenants)


def _amounts(pod: dict) -> dict[str, int]:
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    return {name: int(limits[name]) for name in ("cpu", GPU)}


def _costs(nodes: list[_Node], wanted: dict[str, int], allowed: dict[str, int]) -> list[tuple[int, int, int]]:
    return [
        _cost(victims, allowed)
        for node in nodes
        for size in range(len(node.tenants) + 1)
        for victims in combinations(node.tenants, size)
        if node.fits(wanted, victims)
    ]


def _cost(victims, allowed: dict[str, int]) -> tuple[int, int, int]:
    """Victims beyond their budgets, the highest priority, and the number."""
    by_app = Counter(each.app for each in victims)
    violations = sum(max(0, by_app[app] - number) for app, number in allowed.items())
    return violations, max((each.priority for each in victims), default=0), len(victims)
