"""The search for victims, against trying every set."""

from itertools import combinations
from random import Random

from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.nodes import parse_node, with_pods
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.planning import victims
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.preemption import plan_preemption, will_run
from nrt_operator.core.planning.victims import broken_budgets, cost_of
from nrt_operator.core.topology.reading import parse_topology
from unit.bodies import node, occupied, pod


def model_of(*zones):
    figures, *pods = occupied("a", *zones)
    (with_its_pods,) = with_pods([parse_node(node("a"))], map(count_pod, pods))
    return NodeModel.of(with_its_pods, parse_topology(figures))


def chosen(model, cpus, **allowed):
    budgets = {f"ns/{name}": [DisruptionBudget("ns", name, number, [])] for name, number in allowed.items()}
    found = plan_preemption(count_pod(pod("urgent", cpus)), model, budgets, model.node.pods)
    return found and [each.pod.name for each in found.pods]


def test_the_order_is_budgets_then_priority_then_number_then_age():
    low = [pod("low-1", 5, priority=1), pod("low-2", 5, priority=1)]
    assert chosen(model_of(low, [pod("high", 10, priority=2)]), 16) == ["low-1", "low-2"]
    assert chosen(model_of(low, [pod("high", 10, priority=2)]), 16, **{"low-1": 0}) == ["high"]
    assert chosen(model_of(low, [pod("large", 10, priority=1)]), 16) == ["large"]
    assert chosen(model_of([pod("older", 10)], [pod("younger", 10)]), 16) == ["younger"]


def test_nobody_goes_where_there_is_room_or_where_none_can_be_made():
    model = model_of([pod("one", 10)], [pod("two", 10)])
    assert (chosen(model, 6), chosen(model, 17)) == ([], None)


def random_case(random, sizes):
    zones = [[], []]
    for number, zone in enumerate(zones):
        room = 16
        while (cpus := random.choice(sizes)) <= room:
            zone.append(pod(f"p{number}-{len(zone)}", cpus, priority=random.randint(1, 3)))
            room -= cpus
    model, shared = model_of(*zones), [DisruptionBudget("ns", name, random.randint(0, 1), []) for name in "xy"]
    budgets = {each.name: [random.choice(shared)] for each in model.node.pods if random.random() < 0.5}
    return count_pod(pod("urgent", random.randint(6, 16))), model, budgets


def test_no_set_is_cheaper_than_the_one_found():
    random, broke_a_budget = Random(0), 0
    for _ in range(60):
        urgent, model, budgets = random_case(random, [3, 4, 5, 7])
        pods = model.node.pods
        found = plan_preemption(urgent, model, budgets, pods)
        every_set = (chosen for size in range(len(pods) + 1) for chosen in combinations(pods, size))
        enough = (each for each in every_set if will_run(urgent, model.without([other.name for other in each])))
        assert (found.cost, found.best) == (min(cost_of(each, budgets) for each in enough), True)
        broke_a_budget += bool(broken_budgets(found.pods, budgets))
    assert 5 < broke_a_budget < 55


def test_a_search_that_is_cut_short_still_names_no_pod_that_could_stay(monkeypatch):
    monkeypatch.setattr(victims, "MAX_TRIES", 1)
    random, cut_short = Random(1), 0
    for _ in range(20):
        urgent, model, budgets = random_case(random, [1, 1, 2, 3])
        found = plan_preemption(urgent, model, budgets, model.node.pods)
        assert will_run(urgent, model.without(found.names))
        assert not any(will_run(urgent, model.without({*found.names} - {name})) for name in found.names)
        cut_short += not found.best
    assert cut_short > 10
