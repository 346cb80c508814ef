"""Pods of every shape that the kubelet's resource managers treat differently."""

from random import Random

from .pods import container, manifest

GPU, NIC = "example.com/gpu", "example.com/nic"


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
