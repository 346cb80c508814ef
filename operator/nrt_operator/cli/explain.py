"""`nrt explain`"""

import sys
from pathlib import Path

import click

from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_inventory
from nrt_operator.cli.explanations import COLUMNS, csv_rows, record, show
from nrt_operator.core.cluster.manifests import Template, find_templates
from nrt_operator.core.fit.explanation import explain
from nrt_operator.kube.inventory import Inventory
from nrt_operator.sources.files import MIB, load_documents, read_documents

MAX_MANIFEST_BYTES = 16 * MIB


@click.command("explain")
@click.argument("pod", required=False, shell_complete=completion.pods)
@click.option(
    "-f",
    "--filename",
    "templates",
    type=click.Path(allow_dash=True, readable=False),
    multiple=True,
    callback=lambda ctx, _, names: [] if ctx.resilient_parsing else [each for name in names for each in _read(name)],
    metavar="FILE",
    help="Pods, or anything with a pod template. `-` is standard input. Can be repeated.",
)
@click.option("-n", "--namespace", metavar="NAME", shell_complete=completion.namespaces, help="The namespace of POD.")
@output_option
@with_inventory
def command(
    inventory: Inventory, pod: str | None, templates: list[Template], namespace: str | None, output: str
) -> None:
    """Say where a pod fits, or what it lacks and who holds that.

    Exits with 0 if every pod fits some node, 1 if not, and 2 on an error.
    """
    if bool(pod) == bool(templates):
        raise click.UsageError("give either the name of a pod or -f FILE")
    if pod:
        namespace, name = namespace or inventory.rest.login.namespace, pod.removeprefix("pod/").removeprefix("pods/")
        templates = [Template(f"Pod {namespace}/{name}", inventory.pod(namespace, name))]
    else:
        for spec in (each.body["spec"] for each in templates):
            if spec["runtimeClassName"] and not spec["overhead"]:
                spec["overhead"] = inventory.overhead(spec["runtimeClassName"])
    nodes = inventory.nodes()
    topologies = {each.node: each for each in inventory.topologies()}
    explanations = [explain(each, nodes, topologies) for each in templates]
    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(record, explanations), COLUMNS, csv_rows)
    else:
        show(explanations, wide=output == "wide")
    if not all(each.fits for each in explanations):
        raise click.exceptions.Exit(1)


def _read(name: str) -> list[Template]:
    if name != "-":
        return find_templates(read_documents(Path(name), MAX_MANIFEST_BYTES), name)
    name = "standard input"
    return find_templates(load_documents(sys.stdin.buffer, name, MAX_MANIFEST_BYTES), name)
