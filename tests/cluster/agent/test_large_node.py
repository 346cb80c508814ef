"""A node whose plugin offers GPU memory by the MiB, and so has very many device ids."""

import json
import re
from pathlib import Path

from lab import wire
from lab.kubelet import POD_RESOURCES
from lab.machine import MI
from lab.pods import container, manifest, run
from lab.proto import holdings_pb2 as pb
from lab.scripted_kubelet import ScriptedKubelet

SHARE = "example.com/gpu-memory"
CARDS, IDS_PER_CARD = 8, 31_250
CHARTS_LIMIT = 192 * MI


def ids_of(card):
    return [f"GPU-{card:08x}-1b2c-3d4e-5f60-718293a4b5c6-_-{mib}" for mib in range(IDS_PER_CARD)]


def entries(card, ids):
    """As the kubelet sends them: one message for each id."""
    topology = pb.Topology(nodes=[pb.Numa(ID=card % 2)])
    return [pb.Devices(resource_name=SHARE, device_ids=[id_], topology=topology) for id_ in ids]


def test_250_000_ids_fit_in_the_charts_limit_and_more_than_300_000_mark_the_object(cluster, agent, topology):
    """The kubelet is scripted, since a real one takes minutes to hand out so many."""
    cards = {card: ids_of(card) for card in range(CARDS)}
    offered = [entry for card, ids in cards.items() for entry in entries(card, ids)]
    managers = wire.call(POD_RESOURCES, "/v1.PodResourcesLister/GetAllocatableResources")
    kubelet = ScriptedKubelet(cluster.dir / "scripted.sock", managers + wire.encode(pb.Allocatable(devices=offered)))
    checkpoint = {"PodDeviceEntries": [], "RegisteredDevices": {SHARE: [id_ for ids in cards.values() for id_ in ids]}}

    def grant(*new_cards):
        """To pods that the API doesn't know."""
        for card in new_cards:
            holder = pb.Container(name="app", devices=entries(card, cards[card]))
            kubelet.reply += wire.encode(pb.Pods(pod_resources=[pb.Pod(name=f"model-{card}", containers=[holder])]))
            entry = {"PodUID": f"uid-{card}", "ContainerName": "app", "ResourceName": SHARE}
            checkpoint["PodDeviceEntries"].append(entry | {"DeviceIDs": {card % 2: cards[card]}})
        (cluster.dir / "draft").write_text(json.dumps({"Data": checkpoint}))
        (cluster.dir / "draft").rename(cluster.dir / "kubelet_internal_checkpoint")

    grant(0, 1, 2)
    agent.start(f"--podresources-socket={kubelet.socket}", f"--device-plugin-dir={cluster.dir}")
    topology.expect(SHARE, [2 * IDS_PER_CARD, 3 * IDS_PER_CARD])
    grant(3, 4, 5, 6, 7)
    run(cluster, manifest("pinned", container("app", 16)))
    topology.expect("cpu", [15, 0])
    topology.expect(SHARE, [0, 0])

    kubelet.totals = managers  # The plugin has gone.
    grant()
    topology.expect(SHARE, [0, 0], "allocatable", within=40)
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{agent.process.pid}/status").read_text())[1]) * 1024
    print(f"peak: {peak // MI} MiB")
    assert peak < CHARTS_LIMIT

    kubelet.totals = managers + wire.encode(pb.Allocatable(devices=offered + offered[:50_001]))
    grant()
    agent.wait_unready("more than the limit of 300,000 devices")
    topology.expect_attribute("untrusted", "overLimit")
    kubelet.stop()
