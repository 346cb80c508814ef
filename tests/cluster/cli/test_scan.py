"""`nrt scan` and `nrt capture` on a live node."""

import json

from lab.kubelet import POD_RESOURCES
from lab.pods import container, manifest, run
from lab.topology import TOPOLOGY

GPU = "example.com/gpu"


def test_a_scan_and_its_replay_print_what_the_agent_writes(cluster, agent, topology):
    cluster.plugin(GPU, {"g0": [0], "g1": [1]})
    app = container("a", 2, more={GPU: 1}) | {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    pod = manifest("p", app, initContainers=[container("i", 6, image="done")])
    pod["metadata"] |= {"annotations": {"note": "hunter2"}, "labels": {"note": "hunter2"}}
    run(cluster, pod)
    capture = cluster.dir / "capture.json"

    scanned = json.loads(cluster.run("nrt", "scan", "-o", "json").stdout)
    cluster.run("nrt", "capture", capture)
    assert not cluster.api.exists(TOPOLOGY)
    assert "hunter2" not in capture.read_text()

    agent.start()
    topology.expect("cpu", [9, 16])
    written = topology.latest.body
    assert scanned == written | {"metadata": {key: written["metadata"][key] for key in scanned["metadata"]}}
    cluster.kubelet.kill()
    assert json.loads(cluster.run("nrt", "scan", "--from", capture, "-o", "json").stdout) == scanned


def test_each_fault_gives_one_line_with_its_fix(cluster):
    def complaint(*command):
        result = cluster.run(*command, check=False)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
        return result.stderr

    assert "check NODE_NAME" in complaint("nrt", "scan", "--node-name=elsewhere")
    assert "use - for standard output" in complaint("nrt", "capture", "/nowhere/capture.json")
    POD_RESOURCES.parent.chmod(0)
    without_capabilities = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert "no permission" in complaint(*without_capabilities, "nrt", "scan")
    POD_RESOURCES.parent.chmod(0o750)
    cluster.kubelet.kill()
    assert "check that it is running" in complaint("nrt", "scan")
