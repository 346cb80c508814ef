"""Takes the capture that `nrt scan --sample` replays, from a real kubelet."""

import sys
import time
from pathlib import Path

from . import sandbox, tools
from .cluster import Cluster
from .pods import container, manifest, run

GPU = "example.com/gpu"


def main(target: Path) -> None:
    cluster = Cluster()
    cluster.reset()
    cluster.plugin(GPU, {"gpu0": [0], "gpu1": [0], "gpu2": [1], "gpu3": [1]})
    router = container("dataplane", 5, "4Gi", {"hugepages-1Gi": "2Gi"})
    run(cluster, manifest("router", router, container("logs", "500m")))
    download = container("download", 12, image="done")
    run(cluster, manifest("trainer", container("train", 8, "16Gi", {GPU: 1}), initContainers=[download]))
    run(cluster, manifest("report", container("job", 4, image="done"), restartPolicy="Never"), "Succeeded")
    time.sleep(3)  # Until the kubelet no longer counts as just started
    cluster.run("nrt", "capture", target)


if __name__ == "__main__":
    tools.install()
    path = Path(sys.argv[1]).resolve()
    sys.exit(sandbox.run(lambda: main(path)))
