"""The agent against the kubelet's own ledger, over random changes. `make walk` runs it for longer."""

import os

import pytest

from lab.services import SOCKET_ONLY
from lab.walk import MACHINE, Walk
from lab.walk_placement import PlacementWalk

STEPS = int(os.environ.get("WALK_STEPS", "14"))
SEEDS = [int(seed) for seed in os.environ.get("WALK_SEEDS", "0 1 2 3").split()]
# A seed picks one of these: the topology policy, its scope, and whether the agent gets the state files.
SETUPS = [
    ("single-numa-node", "container", "exact"),
    ("restricted", "pod", "exact"),
    ("best-effort", "container", "exact"),
    ("single-numa-node", "pod", "estimated"),
    ("single-numa-node", "pod", "exact"),
    ("none", "container", "exact"),
    ("none", "pod", "estimated"),
    ("single-numa-node", "container", "estimated"),
    ("restricted", "container", "exact"),
    ("best-effort", "pod", "exact"),
    ("best-effort", "pod", "estimated"),
    ("restricted", "container", "estimated"),
]
# The walk with the extender always has the state files, and takes only one seed unless more are asked for.
PLACEMENT_SEEDS = (
    [seed for seed in SEEDS if "exact" in SETUPS[seed % len(SETUPS)]] if "WALK_SEEDS" in os.environ else [0]
)


def _case(seed):
    policy, scope, accounting = setup = SETUPS[seed % len(SETUPS)]
    kubelet = {"topologyManagerPolicy": policy, "topologyManagerScope": scope}
    mark = pytest.mark.cluster(machine=MACHINE, kubelet=kubelet)
    return pytest.param(seed, accounting, marks=mark, id="-".join([f"seed{seed}", *setup]))


@pytest.mark.accounting
@pytest.mark.parametrize(("seed", "accounting"), [_case(seed) for seed in SEEDS])
def test_the_object_follows_the_kubelets_ledger(cluster, agent, topology, seed, accounting):
    Walk(cluster, agent, topology, seed, SOCKET_ONLY if accounting == "estimated" else ()).run(STEPS)


@pytest.mark.cluster(machine=MACHINE)
def test_it_does_so_through_each_of_the_rare_moves(cluster, agent, topology):
    Walk(cluster, agent, topology, 0, ()).run_each_move()


@pytest.mark.accounting
@pytest.mark.parametrize(("seed", "accounting"), [_case(seed) for seed in PLACEMENT_SEEDS])
def test_no_pod_is_refused_while_the_kubelet_and_its_plugins_restart(cluster, agent, topology, seed, accounting):
    PlacementWalk(cluster, agent, topology, seed).run(STEPS)
