"""Seeded sets of pods and drains, judged by real kubelets and the real scheduler. `make sets` runs it at length."""

import json
import os
import time
from collections import Counter
from random import Random

from cluster.commands import items
from lab.fleet import outcome
from lab.pods import PODS, container, create, delete, manifest, settle
from lab.random_pods import GPU, NIC
from lab.waiting import wait

ROUNDS, SEED = int(os.environ.get("SETS", "7")), int(os.environ.get("SETS_SEED", "0"))
KUBELETS = ({}, {"topologyManagerPolicy": "restricted"}, {"topologyManagerScope": "pod"})
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": True}


def random_spec(random):
    devices = random.choice([{}, {}, {GPU: 1}, {GPU: 2}, {GPU: 3}, {NIC: 1}])
    containers = [container("app", random.choice([3, 5, 6, 8, 9, 12]), random.choice(["1Gi", "4Gi", "12Gi"]), devices)]
    if random.random() < 0.3:
        containers.append(container("helper", random.choice(["200m", 1, 4]), "200Mi"))
    first = [container("setup", random.choice([1, 4]), "200Mi", image="done")] if random.random() < 0.15 else []
    return manifest("", *containers, initContainers=first, nodeName=None)["spec"]


def pod(name, spec, node=None):
    return {"metadata": {"name": name, "ownerReferences": [OWNER]}, "spec": spec | {"nodeName": node}}


def is_current(cluster):
    return not any(node["untrusted"] for node in items(cluster, "zones"))


def admit_tenants(fleet, random):
    """Fills the nodes in part, and returns each tenant's spec by its name."""
    specs = {f"tenant-{number}": random_spec(random) for number in range(random.randint(3, 7))}
    for name, spec in specs.items():
        create(fleet.cluster, pod(name, spec, random.choice(list(fleet.nodes))))
    refused = [name for name in specs if settle(fleet.cluster, name, "Running", "Failed")["phase"] == "Failed"]
    delete(fleet.cluster, *refused)
    return specs


def ask_about_a_set(cluster, random):
    """Returns the answer's items, each with the specs of its pods."""
    workloads = [(random_spec(random), random.randint(1, 3)) for _ in range(random.randint(2, 3))]
    documents = [
        {
            "kind": "Job",
            "metadata": {"name": f"job-{number}"},
            "spec": {"parallelism": pods, "template": {"spec": spec}},
        }
        for number, (spec, pods) in enumerate(workloads)
    ]
    said = items(cluster, "explain", "--all-replicas", "-f", "-", stdin=json.dumps(documents), code=(0, 1))
    return [(item, [spec] * pods) for item, (spec, pods) in zip(said, workloads, strict=True)]


def ask_about_a_drain(cluster, node, tenants):
    said = items(cluster, "explain", "--drain", node, code=(0, 1))
    return [(item, [tenants[name.removeprefix("default/")] for name in item["pods"]]) for item in said]


def assert_admitted_as_shown(cluster, said):
    spots = [(spot, spec) for item, specs in said for spot, spec in zip(item["placement"], specs, strict=True)]
    for spot, spec in sorted(spots, key=lambda pair: pair[0]["turn"]):
        create(cluster, pod(f"new-{spot['turn']}", spec, spot["node"]))
        settle(cluster, f"new-{spot['turn']}", "Running")
    wait("current figures", lambda: is_current(cluster))
    holders = [holder for node in items(cluster, "holders") for holder in node["holders"]]
    for spot, _ in spots:
        zones = {zone for each in holders if each["pod"] == f"new-{spot['turn']}" for zone in each["zones"]}
        assert zones <= set(spot["zones"]) or not spot["zones"], (spot, zones)


def assert_the_scheduler_fails(fleet, said, random):
    def settled():
        found = Counter(outcome(body) for name, body in fleet.pods().items() if name.startswith("new-"))
        assert found["unschedulable"] or found["on its way"], "the scheduler placed them all"
        return not found["on its way"]

    specs = [spec for _, specs in said for spec in specs]
    for number, spec in enumerate(random.sample(specs, len(specs))):
        fleet.submit(pod(f"new-{number}", spec))
    wait("the scheduler", settled)
    wait("current figures", lambda: is_current(fleet.cluster))
    time.sleep(1)  # Nothing shows that no retry is coming.
    wait("the scheduler's retries", settled)


def test_what_fits_is_admitted_and_what_does_not_cannot_be_scheduled(cluster, fleet):
    fleet.start(*KUBELETS)
    answers = Counter()
    for seed in range(SEED, SEED + ROUNDS):
        random = Random(seed)
        tenants = admit_tenants(fleet, random)
        wait("current figures", lambda: is_current(cluster))
        crowded = Counter(body["spec"]["nodeName"] for body in fleet.pods().values()).most_common()
        drained = crowded[0][0] if seed % 3 == 0 and crowded else None
        said = ask_about_a_drain(cluster, drained, tenants) if drained else ask_about_a_set(cluster, random)
        answer = said[0][0]["together"]
        answers[answer] += 1
        print(seed, "drain" if drained else "set", answer, flush=True)
        if answer == "yes":
            assert_admitted_as_shown(cluster, said)
        elif answer == "no":
            for node in fleet.nodes:
                fleet.api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": node == drained}})
            assert_the_scheduler_fails(fleet, said, random)
        delete(cluster, *(body["metadata"]["name"] for body in cluster.api.items(PODS)))
        if drained:
            fleet.api.patch(f"/api/v1/nodes/{drained}", {"spec": {"unschedulable": False}})
    print(dict(answers))
    assert answers["unknown"] < max(2, 0.05 * ROUNDS)  # Under 5%, which a short run can't measure
    assert min(answers["yes"], answers["no"]) > ROUNDS // 10
