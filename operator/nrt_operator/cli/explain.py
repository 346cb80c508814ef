"""`nrt explain`"""

from collections.abc import Iterable, Iterator, Sequence

import click

from nrt_operator.api import Cluster, Manifests, WaitingPods
from nrt_operator.cli import completion, formats
from nrt_operator.cli.connection import output_option, with_cluster
from nrt_operator.cli.explanation_records import COLUMNS, csv_rows, record, waiting_record
from nrt_operator.cli.explanations import show, show_waiting
from nrt_operator.cli.options import manifest_option, scheduler_option
from nrt_operator.core.cluster.schedulers import SchedulerKind


@click.command("explain")
@click.argument("pod", required=False, metavar="[POD | KIND/NAME]", shell_complete=completion.pods)
@manifest_option
@click.option("--pending", is_flag=True, help="Every pod that waits for a node, grouped by cause.")
@click.option("-n", "--namespace", metavar="NAME", shell_complete=completion.namespaces, help="Where to look for it.")
@click.option("-A", "--all-namespaces", is_flag=True, help="With --pending, look everywhere.")
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.nodes,
    help="Only this node, in detail. Can be repeated.",
)
@click.option("--make-room", is_flag=True, help="Name the fewest pods whose removal would let it fit. Changes nothing.")
@click.option("--all-replicas", is_flag=True, help="With -f, exit with 1 unless every replica fits.")
@scheduler_option
@output_option
@with_cluster
def command(
    cluster: Cluster,
    pod: str | None,
    manifests: Manifests | None,
    pending: bool,
    namespace: str | None,
    all_namespaces: bool,
    nodes: Sequence[str],
    make_room: bool,
    all_replicas: bool,
    scheduler: SchedulerKind | None,
    output: str,
) -> None:
    """Say whether a pod or a workload fits, or what it lacks and who holds that.

    KIND is deploy, sts, ds, rs, rc, job, cronjob, vm or vmi. Exits with 0 if it fits, 1 if that isn't known, and 2 on
    an error.
    """
    if (pod is not None) + bool(manifests) + pending != 1:
        raise click.UsageError("give either the name of a pod or a workload, or -f FILE, or --pending")
    if all_namespaces and not pending:
        raise click.UsageError("-A goes with --pending")
    detailed = output == "wide" or bool(nodes)
    if pending:
        waiting = cluster.explain_pending(
            namespace, all_namespaces=all_namespaces, nodes=nodes, scheduler=scheduler, make_room=make_room
        )
        fit = _report_waiting(waiting, output, detailed)
    else:
        explanations = (
            cluster.explain(manifests, nodes=nodes, scheduler=scheduler, make_room=make_room)
            if manifests
            else [cluster.explain_named(pod or "", namespace, nodes=nodes, scheduler=scheduler, make_room=make_room)]
        )
        if output in formats.FOR_PROGRAMS:
            formats.write_items(output, map(record, explanations), COLUMNS, csv_rows)
        else:
            show(explanations, detailed)
        fit = all(found.all_fit if pod or all_replicas else found.fits for found in explanations)
        if all_replicas and manifests and manifests.skipped:
            fit = False
    if not fit:
        raise click.exceptions.Exit(1)


def _report_waiting(waiting: Iterable[WaitingPods], output: str, detailed: bool) -> bool:
    """Returns whether each fits somewhere. Only one explanation is in memory at a time."""
    answers = []

    def noted() -> Iterator[WaitingPods]:
        for pods in waiting:
            answers.append(pods.explanation.fits)
            yield pods

    if output in formats.FOR_PROGRAMS:
        formats.write_items(output, map(waiting_record, noted()), COLUMNS, csv_rows)
    else:
        show_waiting(noted(), detailed)
    return all(answers)
