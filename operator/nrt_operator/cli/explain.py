"""`nrt explain`"""

from collections.abc import Sequence
from typing import Any

import click

from nrt_operator.api import Cluster, Manifests
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.explanation_records import COLUMNS, csv_rows, record, waiting_record
from nrt_operator.cli.explanations import show, show_drain, show_waiting
from nrt_operator.cli.options import manifest_option, namespace_option, new_node_options, scheduler_option


@click.command("explain")
@click.argument("name", required=False, metavar="[POD | KIND/NAME]", shell_complete=completion.pods)
@manifest_option
@click.option("--pending", is_flag=True, help="Every pod that waits for a node, grouped by cause.")
@click.option(
    "--drain",
    "drained",
    multiple=True,
    metavar="NODE",
    shell_complete=completion.nodes,
    help="That node's pods, on the other nodes. Can be repeated. Changes nothing.",
)
@namespace_option
@click.option("-A", "--all-namespaces", is_flag=True, help="With --pending, look everywhere.")
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.nodes,
    help="Only this node, in detail. Can be repeated.",
)
@new_node_options
@click.option("--make-room", is_flag=True, help="Name the pods whose removal would let it fit. Changes nothing.")
@click.option("--all-replicas", is_flag=True, help="With -f, exit with 1 unless every replica fits.")
@scheduler_option
@output_option
@with_cluster
def command(
    cluster: Cluster,
    name: str | None,
    manifests: Manifests | None,
    pending: bool,
    drained: Sequence[str],
    namespace: str | None,
    all_namespaces: bool,
    all_replicas: bool,
    output: str,
    **question: Any,
) -> None:
    """Say whether pods fit together, or what they lack and who holds that.

    KIND is deploy, sts, ds, rs, rc, job, cronjob, vm or vmi. Exits with 0 if they fit, 1 if that isn't known, and 2 on
    an error.
    """
    if (name is not None) + bool(manifests) + pending + bool(drained) != 1:
        raise click.UsageError("give either the name of a pod or a workload, or -f FILE, --pending or --drain NODE")
    if all_namespaces and not pending:
        raise click.UsageError("-A goes with --pending")
    for_programs, detailed = output in formats.FOR_PROGRAMS, output == "wide" or bool(question["nodes"])
    if pending or drained:
        groups = (
            cluster.explain_drain(drained, **question)
            if drained
            else cluster.explain_pending(namespace, all_namespaces=all_namespaces, **question)
        )
        explanations = [group.explanation for group in groups]
        if for_programs:
            formats.write_items(output, map(waiting_record, groups), COLUMNS, csv_rows)
        elif drained:
            show_drain(groups, drained, detailed)
        else:
            show_waiting(groups, detailed)
    else:
        explanations = (
            cluster.explain(manifests, **question) if manifests else [cluster.explain_named(name or "", **question)]
        )
        if for_programs:
            formats.write_items(output, map(record, explanations), COLUMNS, csv_rows)
        else:
            show(explanations, detailed)
    one_of_each = manifests and not all_replicas
    if not all(each.fits if one_of_each else each.together == "yes" for each in explanations):
        raise click.exceptions.Exit(1)
