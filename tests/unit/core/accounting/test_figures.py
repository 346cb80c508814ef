from dataclasses import replace

import pytest

from nrt_operator.core.accounting.figures import account
from nrt_operator.core.accounting.holdings import remember_listed
from nrt_operator.core.accounting.snapshot import POD_LEVEL, KubeletConfig, Ledger, Ledgers, Node
from nrt_operator.core.values.errors import KubeletStartingError
from unit.snapshots import GPU, container, figures, grant, ledgers, listed, machine, pod, snapshot


def test_pinned_containers_count_beside_shared_ones_on_a_104_cpu_machine():
    held = ["26-34,78-86", "0,2,4-9,52,54,56-61", "35-47,87-99", "14-15,66-67", "10-13,16-23,62-65,68-75"]
    pods = [
        listed(f"vm{n}", compute=grant(cpus), **({"log": grant()} if n != 3 else {})) for n, cpus in enumerate(held)
    ]
    state = snapshot(machine=machine("0-25,52-77", "26-51,78-103"), allocatable=grant("0,2-52,54-103"), listed=pods)
    assert figures(state, "cpu", "allocatable") == [50, 52]
    assert figures(state, "cpu") == [6, 8]


@pytest.mark.parametrize(
    ("phase", "cpus", "memory", "gpus"),
    [
        ("Pending", 5, 90, 1),
        ("Running", 5, 90, 1),
        ("Unknown", 5, 90, 1),
        ("Succeeded", 7, 100, 2),
        ("Failed", 7, 100, 2),
    ],
)
@pytest.mark.parametrize("state_files", [True, False])
def test_a_listed_pod_holds_until_it_has_finished(phase, cpus, memory, gpus, state_files):
    held = grant("1-2", {0: 10}, {"g0": 0})
    files = ledgers({"uid-p": {"a": held}}) if state_files else Ledgers()
    state = snapshot(pods=[pod("p", phase=phase)], listed=[listed("p", a=held)], ledgers=files)
    assert [figures(state, name)[0] for name in ("cpu", "memory", GPU)] == [cpus, memory, gpus]


def test_a_cpu_listed_under_a_finished_and_a_new_pod_counts_once():
    state = snapshot(
        pods=[pod("old", phase="Succeeded"), pod("new")],
        listed=[listed("old", a=grant("1-4")), listed("new", a=grant("3-5"))],
    )
    assert figures(state, "cpu") == [4, 8]


class TestPodsThatTheApiDoesNotKnow:
    HELD = {"init": grant("1-6"), "a": grant("1-2", {0: 10})}  # noqa: RUF012

    def test_a_listed_one_holds_with_its_init_containers(self):
        state = snapshot(listed=[listed("p", a=self.HELD["a"])], ledgers=ledgers({"uid-p": self.HELD}))
        assert (figures(state, "cpu"), figures(state, "memory")) == ([1, 8], [90, 100])

    def test_one_that_is_only_in_the_state_files_holds_nothing(self):
        state = snapshot(ledgers=ledgers({"uid-p": self.HELD}))
        assert (figures(state, "cpu"), figures(state, "memory")) == ([7, 8], [100, 100])

    def test_a_live_pod_of_the_same_shape_does_not_keep_it_alive(self):
        same = {"a": grant(memory={0: 10})}
        files = ledgers({"uid-gone": same, "uid-p": same})
        assert figures(snapshot(pods=[pod("p")], listed=[listed("p", **same)], ledgers=files), "memory") == [90, 100]

    def test_one_whose_name_is_used_again_counts_once(self):
        successor = pod("p", uid="uid-new", phase="Pending", admitted=False)
        state = snapshot(
            pods=[successor], listed=[listed("p", a=self.HELD["a"])], ledgers=ledgers({"uid-p": self.HELD})
        )
        assert (figures(state, "cpu"), figures(state, "memory")) == ([1, 8], [90, 100])

    def test_a_static_one_holds_while_the_kubelet_starts(self):
        state = snapshot(ledgers=ledgers({"0123abcd": self.HELD}), kubelet_just_started=True)
        assert figures(state, "cpu") == [1, 8]


class TestAKubeletThatHasJustStarted:
    def test_a_live_pod_that_it_omits_keeps_what_the_state_files_show(self):
        state = snapshot(pods=[pod("p")], ledgers=ledgers({"uid-p": {"a": grant("1-2", {0: 1})}}))
        assert figures(state, "cpu") == [5, 8]

    def test_without_state_files_it_keeps_what_was_last_listed(self):
        before = snapshot(pods=[pod("p")], listed=[listed("p", a=grant("1-2", {0: 1}))])
        after = replace(before, listed=(), last_listed=remember_listed(before))
        assert figures(after, "cpu") == [5, 8]
        assert remember_listed(after) == remember_listed(before)

    @pytest.mark.parametrize("files", [Ledgers(), ledgers()], ids=["unmounted", "removed"])
    def test_a_running_pod_that_nothing_reports_stops_the_scan(self, files):
        with pytest.raises(KubeletStartingError, match="report a pod", check=lambda error: error.pod == "ns/p"):
            account(snapshot(pods=[pod("p")], ledgers=files))

    def test_a_pod_that_it_has_yet_to_admit_does_not(self):
        assert figures(snapshot(pods=[pod("p", phase="Pending", admitted=False)]), "cpu") == [7, 8]

    @pytest.mark.parametrize(
        "evidence",
        [{"ledgers": ledgers()}, {"kubelet_just_started": True}, {"config": KubeletConfig(pins_cpus=True)}],
        ids=["state file", "new socket", "config"],
    )
    def test_empty_totals_are_not_taken_for_a_manager_that_is_off(self, evidence):
        with pytest.raises(KubeletStartingError, match="CPU manager"):
            account(snapshot(allocatable=grant(), **evidence))

    def test_a_state_file_that_says_off_is_believed_over_the_config(self):
        files = replace(ledgers(), cpu=Ledger(False, {}))
        state = snapshot(allocatable=grant(memory={0: 1}), ledgers=files, config=KubeletConfig(pins_cpus=True))
        assert figures(state, "cpu") == [8, 8]


class TestMemoryAcrossZones:
    A, B = grant(memory={(0, 1): 120}), grant(memory={(0, 1): 30})

    def state(self, pods, **ledger):
        files = ledgers({"uid-a": {"a": self.A}, "uid-b": {"a": self.B}}, {0: 100, 1: 50}, **ledger)
        return snapshot(pods=pods, ledgers=files)

    def test_release_is_ascending(self):
        state = self.state([pod("a"), pod("b", phase="Failed")])
        assert figures(state, "memory") == [30, 50]
        assert [zone.memory_group for zone in account(state).zones] == [(0, 1), (0, 1)]

    def test_a_group_ends_with_its_last_holder(self):
        assert [zone.memory_group for zone in account(self.state([])).zones] == [(), ()]

    @pytest.mark.parametrize(("balanced", "free"), [(True, [0, 50]), (False, [30, 50])])
    def test_totals_above_the_entries_stand_unless_a_write_is_half_done(self, balanced, free):
        files = ledgers({"uid-a": {"a": self.A}}, {0: 100, 1: 50}, balanced)
        assert figures(snapshot(pods=[pod("a")], ledgers=files), "memory") == free

    @pytest.mark.parametrize("balanced", [True, False])
    def test_totals_that_have_drifted_from_the_blocks_stand(self, balanced):
        files = ledgers({"uid-a": {"a": grant(memory={0: 10})}}, {0: 0, 1: 10}, balanced)
        state = snapshot(pods=[pod("a")], ledgers=files, config=KubeletConfig("best-effort"))
        assert figures(state, "memory") == [100, 90]

    def test_overlapping_blocks_are_purged_in_the_order_that_frees_least(self):
        ended = {"uid-narrow": {"a": grant(memory={0: 10})}, "uid-wide": {"a": grant(memory={(0, 1): 120})}}
        state = snapshot(ledgers=ledgers(ended, {0: 100, 1: 30}), config=KubeletConfig("best-effort"))
        assert figures(state, "memory") == [100, 90]

    def test_memory_that_is_in_two_entries_of_an_ended_pod_is_released_once(self):
        """An old kubelet that restarts admits finished pods again, and corrects the init container's entry last."""
        ended = {"init": grant(memory={0: 7}), "app": grant(memory={0: 50})}
        files = ledgers({"uid-a": {"a": grant(memory={0: 20})}, "uid-ended": ended}, {0: 70})
        assert figures(snapshot(pods=[pod("a")], ledgers=files), "memory") == [80, 100]

    def test_a_block_that_is_listed_but_not_yet_recorded_fills_ascending(self):
        state = snapshot(pods=[pod("a")], listed=[listed("a", a=self.A)], ledgers=ledgers())
        assert figures(state, "memory") == [0, 80]

    def test_without_the_state_file_each_zone_may_hold_it_all(self):
        assert figures(snapshot(listed=[listed("b", a=self.B)]), "memory") == [70, 70]


class TestDevices:
    def test_one_that_is_held_while_unhealthy_counts_only_in_capacity(self):
        state = snapshot(listed=[listed("p", a=grant(gpus={"sick": 0}))])
        assert [figures(state, GPU, name)[0] for name in ("capacity", "allocatable", "available")] == [3, 2, 2]

    @pytest.mark.parametrize(("node", "is_listed"), [(None, False), (-1, True), (7, True)])
    def test_a_resource_is_listed_if_a_device_names_any_node(self, node, is_listed):
        zones = account(snapshot(allocatable=grant("1", {0: 1}, {"g": node}))).zones
        assert [zone.resources.get(GPU) for zone in zones] == [(0, 0, 0) if is_listed else None] * 2

    @pytest.mark.parametrize(("on_node", "is_listed"), [({GPU}, True), (set(), False)])
    def test_a_resource_whose_plugin_is_away_stays_while_the_node_names_it(self, on_node, is_listed):
        state = snapshot(allocatable=grant("1", {0: 1}), last_resources={GPU, "cpu"}, node=Node("n", resources=on_node))
        assert (GPU in account(state).zones[0].resources) == is_listed


class TestEstimates:
    POD = pod("p", container("i", "init", cpus=4, memory=20, gpus=2), container(cpus=1, memory=5, gpus=1))
    LISTED = listed("p", a=grant("1", {0: 5}, {"g0": 0}))

    def test_an_init_container_is_charged_to_the_zone_of_its_successor(self):
        state = snapshot(pods=[self.POD], listed=[self.LISTED])
        assert [figures(state, name) for name in ("cpu", GPU, "memory")] == [[2, 8], [0, 2], [75, 80]]
        assert not account(state).exact

    def test_under_other_policies_it_is_charged_to_every_zone(self):
        state = snapshot(pods=[self.POD], listed=[self.LISTED], config=KubeletConfig("restricted"))
        assert [figures(state, name) for name in ("cpu", GPU)] == [[2, 4], [0, 1]]

    def test_a_device_that_it_may_keep_is_charged_to_each_zone_that_shares_it(self):
        allocatable = grant("1-15", {0: 100, 1: 100}, {"g0": 0, "shared": 0, "g2": 1})
        allocatable = allocatable._replace(devices=allocatable.devices | grant(gpus={"shared": 1}).devices)
        assert figures(snapshot(pods=[self.POD], listed=[self.LISTED], allocatable=allocatable), GPU) == [0, 1]

    def test_only_the_missing_file_is_estimated(self):
        files = replace(ledgers({"uid-p": self.LISTED.grants}), cpu=None)
        state = snapshot(pods=[self.POD], listed=[self.LISTED], ledgers=files)
        assert (figures(state, "cpu"), figures(state, "memory")) == ([2, 8], [95, 100])
        assert account(state).missing_ledgers == ["cpu"]


class TestPodLevelResources:
    def test_a_pool_that_each_sharing_container_repeats_counts_once(self):
        sharing = [container(name, guaranteed=False) for name in "bc"]
        pool = grant("3-4", {0: 30})
        state = snapshot(
            pods=[pod("p", container(), *sharing, pod_level_resources=True)],
            listed=[listed("p", a=grant("1-2", {0: 10}), b=pool, c=pool)],
        )
        assert (figures(state, "cpu"), figures(state, "memory")) == ([3, 8], [60, 100])

    def test_the_pods_own_fields_overlap_its_containers(self):
        state = snapshot(listed=[listed("p", a=grant("1-2", {0: 10}), **{POD_LEVEL: grant("1-4", {0: 40})})])
        assert (figures(state, "cpu"), figures(state, "memory")) == ([3, 8], [60, 100])


def test_the_kubelet_cannot_offer_more_than_sysfs_shows():
    state = snapshot(machine=machine("0-3", "8-15", memory=60), listed=[listed("p", a=grant(memory={0: 10}))])
    assert figures(state, "cpu", "allocatable") == [3, 8]
    assert (figures(state, "memory", "allocatable"), figures(state, "memory")) == ([60, 60], [50, 60])
