"""Who holds, where the three reports disagree."""

import time
from dataclasses import replace

import pytest

from nrt_operator.core.accounting.figures import account
from nrt_operator.core.accounting.snapshot import KubeletConfig, Ledgers, Node
from unit.snapshots import GPU, container, figures, grant, ledgers, listed, pod, snapshot

HASH = "0123abcd"
HELD = {"init": grant("1-6"), "a": grant("1-2", {0: 10})}


@pytest.mark.parametrize(
    "state", [{"terminating": True}, {"phase": "Succeeded"}, {"phase": "Failed", "deleted": True}], ids=str
)
class TestAMirrorPodThatOutlivedItsStaticPod:
    def mirror(self, state):
        return pod("s", container("init", "init", cpus=6), container(cpus=2), uid=HASH, static=True, **state)

    @pytest.mark.parametrize("files", [Ledgers(), ledgers(), ledgers({HASH: HELD})], ids=["none", "purged", "stale"])
    def test_it_holds_nothing_and_stops_nothing(self, state, files):
        assert figures(snapshot(pods=[self.mirror(state)], ledgers=files), "cpu") == [7, 8]

    @pytest.mark.parametrize(("files", "free"), [(ledgers({HASH: HELD}), 1), (Ledgers(), 0)], ids=["exact", "estimate"])
    def test_the_static_pod_holds_when_it_comes_back_with_the_same_uid(self, state, files, free):
        back = snapshot(pods=[self.mirror(state)], listed=[listed("s", a=HELD["a"])], ledgers=files)
        assert figures(back, "cpu") == [free, 8]


@pytest.mark.parametrize("files", [Ledgers(), ledgers({"uid-new": {"a": grant("8-11", {1: 1})}})], ids=["none", "read"])
def test_a_pod_in_doubt_counts_in_every_zone_while_the_others_count_as_ever(files):
    pods = [pod("silent", container(cpus=3, memory=10, gpus=1)), pod("new")]
    state = snapshot(pods=pods, listed=[listed("new", a=grant("8-11", {1: 1}))], ledgers=files)
    assert [figures(state, name) for name in ("cpu", "memory", GPU)] == [[4, 1], [90, 89], [1, 1]]
    assert (account(state).exact, account(state).covered_uids) == (False, ["uid-new"])


class TestUnknownPods:
    def test_one_that_is_listed_halfway_is_tied_to_its_entry_by_a_cpu(self):
        state = snapshot(listed=[listed("p", a=grant("1-2"))], ledgers=ledgers({"uid-p": HELD}))
        assert (figures(state, "cpu"), figures(state, "memory")) == ([1, 8], [90, 100])

    def test_an_ended_twin_of_one_with_only_memory_adds_nothing(self):
        same = {"a": grant(memory={0: 10})}
        state = snapshot(listed=[listed("p", **same)], ledgers=ledgers({"uid-1": same, "uid-2": same}))
        assert figures(state, "memory") == [90, 100]

    def test_one_that_is_listed_with_nothing_keeps_its_init_containers_device_and_no_ended_pod(self):
        files = ledgers({"uid-p": {"init": grant(gpus={"g0": 0})}, "uid-ended": {"b": grant("1-4", {0: 10})}})
        state = snapshot(listed=[listed("p", a=grant())], ledgers=files)
        assert (figures(state, GPU), figures(state, "cpu")) == ([1, 2], [7, 8])

    @pytest.mark.parametrize("sizes", [lambda _: 1, lambda number: number + 1], ids=["alike", "different"])
    def test_their_cost_is_in_proportion_to_their_number(self, sizes):
        def seconds(count):
            grants = [{"a": grant(memory={0: sizes(number)})} for number in range(count)]
            files = ledgers({f"uid-{number}": each for number, each in enumerate(grants)})
            state = snapshot(listed=[listed(f"p{number}", **each) for number, each in enumerate(grants)], ledgers=files)
            started = time.process_time()
            assert len({holding.key for holding in account(state).holdings}) == count
            return time.process_time() - started

        assert min(seconds(4000) for _ in range(3)) < 40 * seconds(400)  # Quadratic would be 100 times.


class TestMemoryGroups:
    WIDE = {"a": grant(memory={(0, 1): 50})}  # noqa: RUF012

    def groups(self, cells, entries, **fields):
        files = ledgers(entries)
        files = replace(files, memory=replace(files.memory, cells=cells))
        return [zone.memory_group for zone in account(snapshot(ledgers=files, **fields)).zones]

    def test_a_pod_that_came_and_went_can_leave_a_zone_on_its_own(self):
        assert self.groups({0: (0, 1), 1: (1,)}, {"uid-p": self.WIDE}, pods=[pod("p")]) == [(0, 1), (1,)]

    def test_a_zone_stays_in_the_group_of_an_ended_pod_while_it_holds_anything(self):
        entries = {"uid-ended": self.WIDE, "uid-p": {"a": grant(memory={0: 1})}}
        assert self.groups({0: (0, 1), 1: (0, 1)}, entries, pods=[pod("p")]) == [(0, 1), ()]


@pytest.mark.parametrize(
    ("policy", "scope", "version", "free"),
    [
        ("best-effort", "container", (1, 34), [90, 0]),
        ("restricted", "container", (1, 31), [90, 0]),
        ("restricted", "container", None, [90, 0]),
        ("restricted", "pod", (1, 34), [90, 0]),
        ("restricted", "container", (1, 32), [90, 100]),
        ("none", "pod", (1, 30), [90, 100]),
    ],
)
def test_an_estimate_offers_no_memory_that_a_drift_could_have_taken(policy, scope, version, free):
    node, config = Node("n", kubelet_version=version), KubeletConfig(policy, scope)
    assert figures(snapshot(node=node, config=config, listed=[listed("p", a=grant(memory={0: 10}))]), "memory") == free
