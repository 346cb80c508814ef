"""Workloads for a fleet, which the tests check and the benchmarks time."""

import time
from collections import Counter
from random import Random

from .fleet import Fleet, complaint, outcome
from .pods import PODS, container, create, delete, manifest
from .random_pods import GPU, random_pod
from .waiting import wait

MIXED_KUBELETS = (
    {"topologyManagerPolicy": "single-numa-node"},
    {"topologyManagerPolicy": "restricted", "topologyManagerScope": "pod"},
    {"topologyManagerPolicy": "best-effort", "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}},
    {"topologyManagerPolicy": "restricted"},
    {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"},
    {"topologyManagerPolicy": "none"},
)
_BACKLOG, _CHECK_EVERY = 8, 100


def submit_burst(fleet: Fleet, count: int = 12, prefix: str = "burst") -> None:
    """Three of these pods fit a node's 31 CPUs, but only two fit its zones."""
    for number in range(count):
        fleet.submit(manifest(f"{prefix}-{number}", container("app", 10)))


def run_jobs(fleet: Fleet, count: int = 40, seconds_each: float = 2) -> Counter[str]:
    """Jobs of mixed shapes, each deleted once it has run for a while. Returns how many ran and were refused."""
    random, began, results = Random(1), {}, Counter()
    for number in range(count):
        cpus, memory, gpus = random.choice([2, 4, 6, 10]), random.choice([2, 8, 14]), random.randrange(4)
        fleet.submit(manifest(f"job-{number}", container("app", cpus, f"{memory}Gi", {GPU: gpus} if gpus else {})))

    def all_done() -> bool:
        for name, pod in fleet.pods().items():
            ran = (
                pod["status"]["phase"] == "Running" and time.time() - began.setdefault(name, time.time()) > seconds_each
            )
            if (ran or outcome(pod) == "refused") and "deletionTimestamp" not in pod["metadata"]:
                results["ran" if ran else "refused"] += 1
                fleet.api.delete(f"{PODS}/{name}")
        return results.total() >= count

    wait("every job", all_done, 240, every=0.1)
    return results


def run_mixed_pods(fleet: Fleet, seed: int, count: int) -> Counter[str]:
    """Random pods come in bursts while others go. Fails on a refusal, or on a pod that waits though it fits."""
    random, tally, submitted = Random(seed), Counter(), {}
    while len(submitted) < count:
        for _ in range(min(random.randint(1, 8), count - len(submitted))):
            name = f"mixed-{len(submitted)}"
            submitted[name] = random_pod(random, name)
            submitted[name]["spec"]["terminationGracePeriodSeconds"] = 1
            fleet.submit(submitted[name])
            if len(submitted) % _CHECK_EVERY == 0 or len(submitted) == count:
                tally += _probe_waiting_pods(fleet, submitted)
        time.sleep(random.uniform(0, 0.6))
        pods = _without_refusals(fleet)
        admitted = [name for name, pod in pods.items() if outcome(pod) == "admitted"]
        waiting = sorted(
            (name for name, pod in pods.items() if outcome(pod) == "unschedulable"), key=list(submitted).index
        )
        leaving = random.sample(admitted, min(len(admitted), len(waiting) // 2 + random.randint(0, 3)))
        for name in leaving:
            fleet.api.delete(f"{PODS}/{name}")
        tally["admitted"] += len(leaving)
        for name in waiting[:-_BACKLOG]:
            fleet.api.delete(f"{PODS}/{name}")
            tally["withdrawn"] += 1
    tally += Counter(map(outcome, _without_refusals(fleet).values()))
    assert sum(agent.metric("nrt_refused_pods_total") for agent in fleet.agents.values()) == tally["refused probes"]
    return tally


def _without_refusals(fleet: Fleet) -> dict[str, dict]:
    """The pods that aren't being deleted."""
    pods = fleet.pods()
    refused = {name: (pod["spec"], pod["status"]["message"]) for name, pod in pods.items() if outcome(pod) == "refused"}
    assert not refused, refused
    return {name: pod for name, pod in pods.items() if "deletionTimestamp" not in pod["metadata"]}


def _probe_waiting_pods(fleet: Fleet, manifests: dict[str, dict]) -> Counter[str]:
    """Once all is still, asks each kubelet whether it would admit each pod that waits."""
    still = {"state": None, "since": 0.0}

    def is_still() -> bool:
        pods = fleet.pods()
        state = {name: (outcome(pod), pod["status"]["phase"], complaint(pod)) for name, pod in pods.items()}
        busy = any("deletionTimestamp" in pod["metadata"] or outcome(pod) == "on its way" for pod in pods.values())
        if busy or state != still["state"]:
            still.update(state=state, since=time.monotonic())
        return time.monotonic() - still["since"] > 4

    wait("a still cluster", is_still, 120, every=0.2)
    tally = Counter()
    fleet.scheduler.pause()
    for name, pod in _without_refusals(fleet).items():
        for node in fleet.nodes if outcome(pod) == "unschedulable" else ():
            create(
                fleet.cluster,
                manifests[name] | {"metadata": {"name": "probe"}, "spec": manifests[name]["spec"] | {"nodeName": node}},
            )
            result = wait("the probe", lambda: {outcome(fleet.api.get(f"{PODS}/probe"))} - {"on its way"}).pop()
            delete(fleet.cluster, "probe")
            held_back = any(words in complaint(pod) for words in ("can't tell", "a kubelet restart"))
            assert result == "refused" or held_back, f"{node} admits {pod['spec']}: {complaint(pod)}"
            tally["refused probes" if result == "refused" else "admitted probes of pods that were held back"] += 1
    fleet.scheduler.resume()
    return tally
