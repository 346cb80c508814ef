"""The examples in docs/python.md, on a real node."""

import doctest

from lab.pods import container, manifest, run
from lab.tools import REPOSITORY

PAGE = REPOSITORY / "docs/python.md"


def test_the_examples_print_what_the_page_shows(cluster, agent, topology, monkeypatch):
    agent.start()
    run(cluster, manifest("db", container("app", 10)))
    topology.expect("cpu", [5, 16])
    cluster.run("nrt", "capture", cluster.dir / "worker.json")
    monkeypatch.chdir(cluster.dir)
    monkeypatch.setenv("KUBECONFIG", str(cluster.control_plane.kubeconfig))

    failed, attempted = doctest.testfile(str(PAGE), module_relative=False, verbose=False)

    assert (failed, attempted) == (0, PAGE.read_text().count("\n>>> "))
