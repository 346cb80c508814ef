"""The second scheduler's image and configuration. tests/cluster/chart runs it."""

import pytest

from chart.rendering import LINUX_ONLY, file_in, refusal, render
from lab.services import Scheduler

pytestmark = LINUX_ONLY

NAME = "nrt-operator-scheduler"


def scheduler(**values):
    return {"scheduler": {"enabled": True, **values}}


def pod(objects):
    return objects["Deployment", NAME]["spec"]["template"]


@pytest.mark.parametrize(
    ("values", "kubernetes", "image"),
    [
        ({}, "1.33.4-eks-1a2b3c", "registry.k8s.io/kube-scheduler:v1.33.4"),
        ({}, "v1.31.2+k3s1", "registry.k8s.io/kube-scheduler:v1.31.2"),
        ({}, "v1.30.101", "registry.k8s.io/kube-scheduler:v1.30.14"),
        ({"image": {"repository": "example.com/s"}}, "1.32.1", "example.com/s:v1.32.1"),
        ({"kind": "plugin"}, "1.32.1-gke.100", "registry.k8s.io/scheduler-plugins/kube-scheduler:v0.32.7"),
        (
            {"kind": "plugin", "image": {"tag": "v0.99.1"}},
            "1.99.0",
            "registry.k8s.io/scheduler-plugins/kube-scheduler:v0.99.1",
        ),
    ],
)
def test_the_image_follows_the_clusters_version(values, kubernetes, image):
    assert pod(render(scheduler(**values), kubernetes=kubernetes))["spec"]["containers"][0]["image"] == image


def test_gangs_get_their_rights_from_1_37():
    def resources(kubernetes):
        rules = render(scheduler(), kubernetes=kubernetes)["ClusterRole", NAME]["rules"]
        return {resource for rule in rules for resource in rule["resources"]}

    assert {"podgroups", "podgroups/status"} <= resources("1.37.0") - resources("1.36.0")


def test_the_test_beds_scheduler_weighs_scores_as_the_charts_does():
    config = file_in(render(scheduler()), NAME, "scheduler.yaml")
    assert config["extenders"][0]["weight"] == Scheduler.weight
    assert "plugins" not in config["profiles"][0]


def test_no_release_is_guessed():
    assert "scheduler.image.tag is needed" in refusal(scheduler(), kubernetes="1.99.100")
    assert "scheduler.image.tag is needed" in refusal(scheduler(kind="plugin"), kubernetes="1.99.0")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("plain", {}),
        ("discardReservedNodes", {"discardReservedNodes": True}),
        (
            "cache",
            {
                "cacheResyncPeriodSeconds": 5,
                "cache": {
                    "informerMode": "Shared",
                    "resyncMethod": "OnlyExclusiveResources",
                    "foreignPodsDetect": "OnlyExclusiveResources",
                },
            },
        ),
    ],
)
def test_the_plugins_profile_matches_the_agents_settings(mode, expected):
    agent = {"config": {"informerMode": "Shared", "podsFingerprintMethod": "with-exclusive-resources"}}
    objects = render(scheduler(kind="plugin", name="numa", plugin={"mode": mode}) | {"agent": agent})
    config = file_in(objects, NAME, "scheduler.yaml")
    (profile,) = config["profiles"]
    assert profile["schedulerName"] == pod(objects)["metadata"]["annotations"]["nrt-operator/scheduler-name"] == "numa"
    assert profile["pluginConfig"][0]["args"] == expected | {"scoringStrategy": {"type": "LeastAllocated"}}
    assert "extenders" not in config
    assert "initContainers" not in pod(objects)["spec"]


@pytest.mark.parametrize(("adopt", "adopts"), [({}, "all"), ({"podSelector": {"matchLabels": {"a": "b"}}}, "some")])
def test_the_commands_can_see_whether_every_new_pod_is_adopted(adopt, adopts):
    annotations = pod(render(scheduler(adopt={"enabled": True} | adopt)))["metadata"]["annotations"]
    assert annotations["nrt-operator/adopts"] == adopts


def test_a_pool_cannot_hash_other_pods_than_the_caching_plugin():
    pools = {"nodePoolLabel": "pool", "nodePools": {"gpu": {"agent": {"config": {"informerMode": "Shared"}}}}}
    assert "nodePools.gpu cannot change agent.config.informerMode" in refusal(scheduler(kind="plugin") | pools)


def test_further_configuration_is_laid_over_the_charts_and_rolls_the_pods():
    plain, tuned = render(scheduler()), render(scheduler(config={"leaderElection": {"leaseDuration": "30s"}}))
    election = file_in(tuned, NAME, "scheduler.yaml")["leaderElection"]
    assert election == {"leaderElect": True, "resourceName": "nrt-scheduler", "leaseDuration": "30s"}
    assert pod(plain)["metadata"]["annotations"] != pod(tuned)["metadata"]["annotations"]
