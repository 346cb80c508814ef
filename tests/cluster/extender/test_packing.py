"""Whose scores count in the real scheduler: ours, its own, or the user's. The nodes are on paper."""

from collections import Counter

import pytest

from lab.paper_fleet import PaperFleet, PaperNode, Size
from lab.pods import PODS, manifest
from lab.services import Extender, Scheduler
from lab.waiting import wait

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PEERS = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
SLOW_POOL = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n2", "n3"]}]}


@pytest.fixture
def paper(cluster):
    cluster.kubelet.kill()
    cluster.control_plane.clear()
    fleet = PaperFleet(cluster.api, [PaperNode(f"n{number}", Size(32, 65536)) for number in range(4)])
    Scheduler(cluster).start(extender=True)
    yield fleet
    fleet.close()


def place(paper, prefix, count, **spec):
    """Counts where that many small pods go, one after the other."""
    for name in (names := [f"{prefix}-{number}" for number in range(count)]):
        paper.submit(name, Size(2, 1024), **spec)
        wait(f"{name} placed", lambda name=name: name in paper.placed)
    return Counter(paper.placed[name] for name in names)


def test_packing_outweighs_the_schedulers_own_scores_but_not_what_users_ask_for(cluster, paper):
    Extender(cluster).start()
    for name in (names := [f"plain-{number}" for number in range(4)]):
        app = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "2", "memory": "4Gi"}}}
        cluster.api.create(PODS, manifest(name, app, nodeName=None))
        wait(f"{name} placed", lambda name=name: name in paper.placed)
    assert len({paper.placed[name] for name in names}) == 4

    assert place(paper, "first", 1, nodeSelector={"kubernetes.io/hostname": "n0"}) == {"n0": 1}
    assert place(paper, "packed", 4) == {"n0": 4}

    by_node = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": SLOW_POOL}]}}
    assert place(paper, "choosy", 3, affinity=by_node) in ({"n2": 3}, {"n3": 3})

    apart = {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": PEERS}]}}
    assert len(place(paper, "apart", 4, labels={"app": "web"}, affinity=apart)) == 4

    spread = [PEERS | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
    assert len(place(paper, "spread", 4, labels={"app": "web"}, topologySpreadConstraints=spread)) == 4
    assert not paper.refused


def test_the_strategy_spread_goes_on_spreading(cluster, paper):
    Extender(cluster).start("--strategy=spread")
    assert set(place(paper, "pod", 8).values()) == {2}
