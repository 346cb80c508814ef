"""The commands and the extender believe the same objects."""

import pytest

from nrt_operator.core.cluster.nodes import parse_node, with_pods
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.topology.fingerprint import fingerprint
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values import names
from nrt_operator.live.node_state import STALE_SECONDS
from unit.bodies import node, pod, topology
from unit.extender.rig import Rig

RUNNING = pod("running", 2, node="a", phase="Running")


@pytest.mark.parametrize(
    ("covers", "attributes", "pods", "expected"),
    [
        (["running"], {}, [RUNNING], None),
        ([], {}, [RUNNING], Distrust.BEHIND),
        (["ended"], {}, [], Distrust.BEHIND),
        ([], {}, [pod("unpinned", 0, node="a", phase="Running")], None),
        (None, {}, [], None),
        (None, {}, [RUNNING], Distrust.NO_COVERAGE),
        (None, {names.FINGERPRINT: fingerprint([("ns", "running")])}, [RUNNING], None),
        (None, {names.FINGERPRINT: fingerprint([])}, [RUNNING], Distrust.BEHIND),
        ([], {names.UNTRUSTED: names.KUBELET_STARTING}, [], Distrust.KUBELET_AWAY),
        ([], {names.UNTRUSTED: names.OVER_LIMIT}, [], Distrust.DISOWNED),
    ],
)
def test_one_rule(clock, covers, attributes, pods, expected):
    figures = topology("a", (14, 16), covers, **attributes)
    survey = Survey(with_pods([parse_node(node("a"))], map(count_pod, pods)), {"a": parse_topology(figures)})
    watched = Rig(clock).sync(figures, *pods).cluster.nodes["a"]
    for model in (survey.models["a"], watched.model(clock.now + STALE_SECONDS)):
        assert model.distrust == expected
        assert model.admission(count_pod(pod("new", 2)))[:2] == (("unknown", expected) if expected else ("yes", None))
        assert model.admission(count_pod(pod("plain", 0))).answer == "yes"
