"""What the commands say of workloads that run already. Their pods are made by hand, as their controllers label them."""

import json

from cluster.commands import items, prose
from lab.pods import container, manifest, run
from lab.priorities import priority_class

LWS = "leaderworkerset.sigs.k8s.io"
STATEFUL_SETS = "/apis/apps/v1/namespaces/default/statefulsets"


def run_labelled(cluster, name, cpus, labels):
    body = manifest(name, container("app", cpus))
    body["metadata"]["labels"] = labels
    run(cluster, body)


def template(cpus, **metadata):
    return {"metadata": metadata, "spec": manifest("any", container("app", cpus), nodeName=None)["spec"]}


def together(cluster, version, kind, name, **spec):
    body = json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    return items(cluster, "explain", "-f", "-", "--all-replicas", stdin=body, code=(0, 1))[0]["together"]


def test_a_file_takes_the_place_of_its_workloads_pods(cluster, agent, topology, request):
    def job_set(name, cpus):
        jobs = [{"name": "j", "replicas": 4, "template": {"spec": {"template": template(cpus)}}}]
        return together(cluster, "jobset.x-k8s.io/v1alpha2", "JobSet", name, replicatedJobs=jobs)

    def leader_worker_set(leader, worker, **limits):
        group = {"size": 2, "leaderTemplate": template(leader), "workerTemplate": template(worker)}
        spec = {"replicas": 2, "leaderWorkerTemplate": group, "rolloutStrategy": {"rollingUpdateConfiguration": limits}}
        return together(cluster, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "w", **spec)

    def stateful_set(cpus, partition):
        changes = {
            "template": template(cpus, labels=ours),
            "updateStrategy": {"rollingUpdate": {"partition": partition}},
        }
        return together(cluster, "apps/v1", "StatefulSet", "w", **stored | changes)

    agent.start()
    ours = {"jobset.sigs.k8s.io/jobset-name": "w", f"{LWS}/name": "w"}
    for number in range(4):
        run_labelled(cluster, f"w-{number}", 7, ours | {f"{LWS}/worker-index": str(number % 2)})
    topology.expect("cpu", [1, 2])
    stored = {"replicas": 4, "selector": {"matchLabels": ours}, "template": template(7, labels=ours)}
    cluster.api.create(STATEFUL_SETS, {"metadata": {"name": "w"}, "spec": stored})
    request.addfinalizer(lambda: cluster.api.delete(STATEFUL_SETS))

    assert [job_set("w", 7), job_set("w", 8), job_set("other", 7)] == ["yes", "no", "no"]
    assert [leader_worker_set(7, 7), leader_worker_set(7, 10)] == ["yes", "no"]
    assert leader_worker_set(7, 7, maxUnavailable=0, maxSurge=1) != "yes"
    assert [stateful_set(8, partition=2), stateful_set(8, partition=0)] == ["yes", "no"]


def test_explain_names_a_victim_and_doctor_a_pod_that_a_restart_would_kill(cluster, agent, topology):
    agent.start()
    init = container("load", 2, "20Gi", image="done")
    run(cluster, manifest("loader", container("app", 2, "2Gi"), initContainers=[init]))
    run(cluster, manifest("modest", container("app", 2, "2Gi")))  # Its admission frees the init container's memory.
    run(cluster, manifest("greedy", container("app", 2, "20Gi")))
    run(cluster, manifest("low", container("app", 12)))
    topology.expect("cpu", [9, 4])

    (restart,) = (each for each in items(cluster, "doctor", code=1) if each["check"] == "restart")
    assert "may kill default/loader" in restart["message"]
    urgent = manifest("urgent", container("app", 16), nodeName=None, priorityClassName=priority_class(cluster.api, 100))
    text = prose(cluster, "explain", "-f", "-", "--scheduler-kind=extender", stdin=json.dumps(urgent), code=1)
    assert "would next preempt these pods. worker: default/low" in text
