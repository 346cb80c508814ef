"""Small sysfs trees of the kinds that real machines have."""

import pytest

from nrt_operator.core.accounting.snapshot import Node, Snapshot
from nrt_operator.core.topology.document import describe_hardware
from nrt_operator.core.values.errors import SysfsError
from nrt_operator.sources.sysfs import read_machine


def node(id_, kib=1024, **files):
    files = {"meminfo": f"\nNode {id_} MemTotal:   {kib} kB\nNode {id_} MemFree: 1 kB"} | files
    return {f"node/node{id_}/{name}": text for name, text in files.items()}


@pytest.fixture
def read(tmp_path):
    def read(*parts):
        for name, text in (item for part in parts for item in part.items()):
            path = (tmp_path / "sys/devices/system" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n\0")
        return read_machine(tmp_path / "sys")

    return read


def cpus(machine):
    return {each.id: sorted(each.cpus) for each in machine.nodes}


def test_sparse_ids_are_in_numeric_order_with_distances_by_position(read):
    machine = read(
        {"cpu/online": "0-1"}, node(10, cpulist="1", distance="32 10"), node(2, cpulist="0", distance="10 31")
    )
    assert [(each.id, each.distances) for each in machine.nodes] == [(2, {2: 10, 10: 31}), (10, {2: 32, 10: 10})]


@pytest.mark.parametrize(("online", "far"), [("0-2", 30), ("1-2", 20)])
def test_distances_of_another_length_follow_the_online_nodes_or_default(read, online, far):
    machine = read({"cpu/online": "0", "node/online": online}, node(1, cpulist="0", distance="15 10 30"), node(2))
    assert machine.nodes[0].distances == {1: 10, 2: far}


def test_nodes_without_cpus_or_memory_are_zones_too(read):
    machine = read({"cpu/online": "0"}, node(0, kib=0, cpulist="0"), node(1, cpulist=""))
    assert cpus(machine) == {0: [0], 1: []}
    assert [each.memory for each in machine.nodes] == [{"memory": 0}, {"memory": 2**20}]


@pytest.mark.parametrize(
    "online", [{"cpu/online": "0,2"}, {"cpu/cpu0/uevent": "", "cpu/cpu1/online": "0", "cpu/cpu2/online": "1"}]
)
def test_offline_cpus_are_left_out(read, online):
    assert cpus(read(online, node(0, cpulist="0-2"))) == {0: [0, 2]}


def test_a_cpumap_serves_where_there_is_no_list(read):
    assert cpus(read({"cpu/online": "0-63"}, node(0, cpumap="1,00000005"))) == {0: [0, 2, 32]}


def test_the_lowest_node_keeps_a_cpu_that_several_claim(read):
    assert cpus(read({"cpu/online": "0-2"}, node(0, cpulist="0-1"), node(1, cpulist="1-2"))) == {0: [0, 1], 1: [2]}


def test_a_kernel_without_numa_is_one_zone(read):
    machine = read(
        {
            "cpu/online": "0-1",
            "../../../proc/meminfo": "MemTotal: 8192 kB",
            "../../kernel/mm/hugepages/hugepages-1024kB/nr_hugepages": "2",
        }
    )
    assert cpus(machine) == {0: [0, 1]}
    assert machine.nodes[0].memory == {"memory": 8 * 2**20, "hugepages-1Mi": 2 * 2**20}


def test_every_page_size_has_the_name_that_kubernetes_gives_it(read):
    sizes = {64: "64Ki", 1024: "1Mi", 2048: "2Mi", 32768: "32Mi", 524288: "512Mi", 1048576: "1Gi", 16777216: "16Gi"}
    pages = {f"hugepages/hugepages-{kib}kB/nr_hugepages": "3" for kib in sizes}
    memory = read({"cpu/online": "0"}, node(0, cpulist="0", **pages)).nodes[0].memory
    assert memory == {"memory": 2**20} | {f"hugepages-{name}": 3 * 1024 * kib for kib, name in sizes.items()}


def test_threads_per_core_come_from_the_siblings(read):
    siblings = {f"cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 2},{cpu % 2 + 2}" for cpu in range(4)}
    assert read({"cpu/online": "0-3"}, siblings, node(0, cpulist="0-3")).threads_per_core == 2


def test_cores_of_unequal_threads_give_the_kubelets_average_and_keep_their_siblings(read):
    lists = {f"cpu/cpu{cpu}/topology/thread_siblings_list": text for cpu, text in enumerate(["0-1", "0-1", "2", "3"])}
    machine = read({"cpu/online": "0-3"}, lists, node(0, cpulist="0-3"))
    assert (machine.threads_per_core, machine.siblings) == (1, {frozenset({0, 1})})


def test_a_zone_has_a_socket_only_if_all_its_cpus_are_known_to_be_in_one(read):
    sockets = {f"cpu/cpu{cpu}/topology/physical_package_id": id_ for cpu, id_ in enumerate([3, 3, 0, 1, -1])}
    zones = node(0, cpulist="0-1"), node(1, cpulist="2-3"), node(2, cpulist="4"), node(3, cpulist="5"), node(4)
    assert [zone.socket for zone in read({"cpu/online": "0-5"}, sockets, *zones).nodes] == [3, None, None, None, None]


def test_64_nodes_give_64_zones(read):
    machine = read({"cpu/online": "0-63"}, *(node(2 * number, cpulist=str(number)) for number in range(64)))
    zones = describe_hardware(Snapshot(Node("n"), machine)).document["zones"]
    assert [zone["name"] for zone in zones] == [f"node-{number}" for number in range(64)]
    assert zones[63]["attributes"] == [{"name": "numaNodeId", "value": "126"}]
    assert len(zones[63]["costs"]) == 64


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "set --sysfs"),
        ({"cpu/online": "0-99999999999"}, "past the limit"),
        ({"cpu/online": "0"} | node(0, meminfo="nothing"), "no MemTotal"),
        ({"cpu/online": "0"} | node(0, distance="near"), "expected numbers"),
    ],
)
def test_a_tree_that_makes_no_sense_names_the_cause(read, files, message):
    with pytest.raises(SysfsError, match=message):
        read(files)
