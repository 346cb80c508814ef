"""The alerts and the dashboard on a real Prometheus, which adds no label but `job` and `instance`."""

import json
import re
from urllib.parse import urlencode

from chart.rendering import file_in, render
from lab import tools
from lab.chart import CHART
from lab.endpoints import Service
from lab.kubelet import NODE
from lab.pods import admits, container, create, manifest, run
from lab.services import Extender, Scheduler
from lab.topology import TOPOLOGY
from lab.waiting import wait

VARIABLES = {"$node": NODE, "$resource": "cpu", "$__rate_interval": "1m"}


class Prometheus(Service):
    """Scrapes the ports twice a second, and evaluates the chart's alerts as often."""

    def __init__(self, folder, ports):
        super().__init__("prometheus", 9090)
        objects = render({"prometheusRule": {"enabled": True, "kind": "ConfigMap"}})
        self.rules = file_in(objects, "nrt-operator-alerts", "nrt-operator.rules.yaml")
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [
                {"job_name": "anything", "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}
            ],
        }
        (folder / "rules.yaml").write_text(json.dumps(self.rules))
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.spawn([tools.folder("prometheus") / "prometheus", "--web.listen-address=127.0.0.1:9090"], cwd=folder)

    def query(self, expression):
        return self._data(f"query?{urlencode({'query': expression})}")["result"]

    def alerts(self, name):
        """The description of each one that is pending or firing."""
        alerts = self._data("alerts")["alerts"]
        return [alert["annotations"]["description"] for alert in alerts if alert["labels"]["alertname"] == name]

    def _data(self, path):
        self.require_running()
        status, text = self.get(f"/api/v1/{path}")
        if status != 200:
            raise LookupError(text)
        return json.loads(text)["data"]


def test_every_panel_has_data_and_the_alerts_see_faults(cluster, agent, controller):
    agent.start()
    config = {"scaleUp": "karpenter", "shapes": {"wide": {"resources": {"cpu": 20}}}}
    (cluster.dir / "controller.json").write_text(json.dumps(config))
    controller.start(f"--config={cluster.dir}/controller.json")
    extender = Extender(cluster)
    extender.start()
    Scheduler(cluster).start(extender=True)
    trial = Service("agent-trial", 8083)
    flags = ["--trial", "--port=8083", f"--node-name={NODE}", f"--kubeconfig={cluster.control_plane.kubeconfig}"]
    trial.spawn([tools.NRT, "agent", *flags])
    nothing_there = 8099
    webhook = Service("webhook", 8084)
    ports = [each.port for each in (agent, controller, extender, trial, webhook)]
    prometheus = Prometheus(cluster.dir, [*ports, nothing_there])
    wait("the first scrapes", lambda: len(prometheus.query("nrt_ready == 1")) == 4)
    for name in ("NrtPodsRefused", "NrtPodsWaiting", "NrtNodesHeldBack", "NrtPodsNotAdopted"):
        assert not prometheus.alerts(name)

    assert not admits(cluster, container("app", 20))
    (refused,) = wait("refusal", lambda: [text for text in prometheus.alerts("NrtPodsRefused") if ":8080" in text])
    assert refused.startswith("127.0.0.1:8080 saw pods refused with TopologyAffinityError")
    create(cluster, manifest("waiting", container("app", 20), nodeName=None))
    wait("NrtPodsWaiting", lambda: "reason zone: 1." in "".join(prometheus.alerts("NrtPodsWaiting")))
    (stranded,) = wait("NrtShapeStranded", lambda: prometheus.alerts("NrtShapeStranded"))
    assert stranded.startswith("No pod of the shape wide fits, though the nodes' totals leave room for 1.")

    # With the agent gone the object goes stale, and with the kubelet gone the other agent meets errors.
    agent.kill()
    run(cluster, manifest("unseen", container("app", 2)))
    (held_back,) = wait("NrtNodesHeldBack", lambda: prometheus.alerts("NrtNodesHeldBack"))
    assert held_back.startswith("Nodes held back: 1.")
    zones = cluster.api.get(TOPOLOGY)["zones"]
    cluster.api.patch(TOPOLOGY, {"zones": zones[:1]})
    (down,) = wait("NrtDown", lambda: prometheus.alerts("NrtDown"))
    assert down.startswith("127.0.0.1:8080 cannot be scraped"), "a target that was never ours is no business of ours"
    wait("a difference", lambda: trial.metric("nrt_trial_differences"))
    cluster.kubelet.kill()
    wait("NrtNotReady", lambda: prometheus.alerts("NrtNotReady"))
    wait("NrtErrors", lambda: prometheus.alerts("NrtErrors"))
    webhook.spawn([tools.NRT, "webhook", f"--port={webhook.port}", f"--kubeconfig={cluster.control_plane.kubeconfig}"])
    wait("NrtPodsNotAdopted", lambda: prometheus.alerts("NrtPodsNotAdopted"))

    for panel in json.loads((CHART / "dashboards/nrt-operator.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"]
            for variable, value in VARIABLES.items():
                expression = expression.replace(variable, value)
            wait(panel["title"], lambda expression=expression: prometheus.query(expression), 20)
    for name in set(re.findall(r"nrt_\w+", json.dumps(prometheus.rules))):
        assert prometheus.query(name), name
