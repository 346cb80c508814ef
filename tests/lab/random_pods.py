"""Pods of every shape that the kubelet's resource managers treat differently."""

from random import Random

from .pods import container, manifest

GPU, NIC = "example.com/gpu", "example.com/nic"

_ODDS = {GPU: 0.3}


def random_pod(random: Random, name: str) -> dict:
    fate = random.choices(["app", "stubborn", "missing", "held in init"], [12, 3, 1, 1])[0]
    first = [_first_container(random, f"first-{index}") for index in range(random.choices([0, 1, 2], [5, 4, 1])[0])]
    if fate == "held in init":
        first.append(_container(random, "endless", "app"))
        fate = "app"
    apps = [_container(random, f"app-{index}", fate) for index in range(random.choices([1, 2, 3], [6, 3, 1])[0])]
    if random.random() < 0.12:  # A Burstable pod gets devices, but no CPUs or memory, of its own.
        apps[-1]["resources"]["requests"] = {"cpu": "50m"}
    grace = 600 if fate == "stubborn" else 1
    return manifest(name, *apps, initContainers=first, restartPolicy="Never", terminationGracePeriodSeconds=grace)


def _first_container(random: Random, name: str) -> dict:
    if random.random() < 0.3:
        return _container(random, name, "app") | {"restartPolicy": "Always"}
    return _container(random, name, "done" if random.random() < 0.95 else "crash")


def _container(random: Random, name: str, image: str) -> dict:
    """Mostly small. The largest need two zones."""
    cpu = random.choices(["200m", "1500m", 1, 2, 3, 5, 14], [5, 1, 6, 6, 3, 2, 1])[0]
    memory = random.choices(["100Mi", "700Mi", "2Gi", "5Gi", "15Gi"], [6, 6, 4, 2, 2])[0]
    extras = {
        "hugepages-2Mi": random.choice(["2Mi", "200Mi", "600Mi"]),
        "hugepages-1Gi": random.choice(["1Gi", "1Gi", "3Gi"]),
        GPU: random.choice([1, 1, 2, 3]),
        NIC: random.choice([1, 2]),
    }
    return container(name, cpu, memory, {key: value for key, value in extras.items() if random.random() < 0.17}, image)


def unstartable_pod(random: Random, name: str, even: bool, wide: bool) -> dict:
    """Its images can't be pulled, so it keeps all that it was given.

    With `even`, most containers want whole cores. With `wide`, some want the CPUs of two or three zones.
    """

    def some_container(name: str) -> dict:
        cpu = random.choices(["300m", "1500m", 1, 2, 3, 4, 6, 10, 12, 14], [3, 1, 3, 6, 3, 4, 3, 1, 1, 1])[0]
        if wide and random.random() < 0.2:
            cpu = random.randint(13, 30)
        if even and isinstance(cpu, int) and random.random() < 0.85:
            cpu += cpu % 2
        memory = random.choices(["200Mi", "2Gi", "5Gi", "9Gi", "15Gi", "1.1Gi"], [16, 12, 6, 4, 2, 1])[0]
        extras = {"hugepages-1Gi": random.choice(["1Gi", "1Gi", "3Gi"]), GPU: random.choice([0, 1, 1, 2, 3]), NIC: 1}
        chosen = {
            resource: amount for resource, amount in extras.items() if random.random() < _ODDS.get(resource, 0.18)
        }
        return container(name, cpu, memory, chosen, image="missing")

    first = [some_container(f"first-{index}") for index in range(random.choices([0, 1, 2], [6, 3, 1])[0])]
    first = [part | {"restartPolicy": "Always"} if random.random() < 0.4 else part for part in first]
    apps = [some_container(f"app-{index}") for index in range(random.choices([1, 2, 3], [7, 2, 1])[0])]
    if random.random() < 0.12:
        apps[0]["resources"]["requests"] = {"memory": "100Mi"}  # Burstable
    return manifest(name, *apps, initContainers=first)
