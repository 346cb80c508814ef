"""Which refusals show that the kubelet doesn't run with the settings in its files."""

import time

import pytest

from nrt_operator.agent.refusals import Refusal, RefusalCheck
from nrt_operator.core.accounting.snapshot import KubeletConfig, Node
from nrt_operator.core.topology.document import Options, describe
from unit.snapshots import container, grant, ledgers, pod, snapshot

SINGLE = KubeletConfig("single-numa-node")
EMPTY = describe(snapshot(ledgers=ledgers()), Options()).document
FULL = describe(snapshot(ledgers=ledgers({"uid-p": {"a": grant("1-15")}}), pods=(pod("p"),)), Options()).document


def is_unexplained(before, after, reason="TopologyAffinityError", config=SINGLE):
    check = RefusalCheck()
    for document in before:
        check.remember(document)
    time.sleep(0.001)
    refusal = Refusal(pod("refused", container(cpus=4)), reason, time.time())
    for document in after:
        check.remember(document)
    return check.is_unexplained(refusal, config, Node("worker"))


def test_a_pod_that_had_room_all_along_is_unexplained():
    assert is_unexplained([FULL, EMPTY], [EMPTY])


@pytest.mark.parametrize(
    ("before", "after"),
    [([FULL], [EMPTY]), ([EMPTY], [FULL, EMPTY]), ([], [EMPTY])],
    ids=["room came since", "a rival came and went", "the figures of then aren't known"],
)
def test_one_that_may_have_lacked_room_is_not(before, after):
    assert not is_unexplained(before, after)


@pytest.mark.parametrize(
    ("reason", "config", "unexplained"),
    [
        ("TopologyAffinityError", KubeletConfig("best-effort"), True),
        ("SMTAlignmentError", SINGLE, True),
        ("SMTAlignmentError", KubeletConfig(options_known=False), False),
        ("UnexpectedAdmissionError", KubeletConfig("none"), False),
    ],
)
def test_some_reasons_need_no_figures(reason, config, unexplained):
    assert is_unexplained([], [FULL], reason, config) == unexplained
