"""`nrt prune`"""

from contextlib import closing
from typing import Any

import click

from nrt_operator.cli.connection import connection_options
from nrt_operator.cli.terminal import Screen
from nrt_operator.kube.blocking_client import BlockingClient
from nrt_operator.kube.inventory import Inventory
from nrt_operator.kube.login import log_in


@click.command("prune")
@click.option("--dry-run", is_flag=True, help="List the objects and delete nothing.")
@connection_options
def command(dry_run: bool, selector: str | None, **login_flags: Any) -> None:
    """Delete this operator's objects whose node has no agent pod."""
    with closing(BlockingClient(log_in(**login_flags))) as client:
        _prune(Inventory(client, selector, client.login.namespace, Screen(stderr=True).prose), dry_run)


def _prune(inventory: Inventory, dry_run: bool) -> None:
    # Objects first: an agent that starts in between is then seen, or has changed its object.
    objects = inventory.our_objects()
    served = {agent.node for agent in inventory.agents()}
    orphans, deleted = [metadata for metadata in objects if metadata["name"] not in served], False
    screen, remarks, login = Screen(), Screen(stderr=True), inventory.rest.login
    remarks.prose(f"Pruning at {login.server}, " + (f"context {login.context}." if login.context else "as this pod."))
    for metadata in orphans:
        if dry_run:
            outcome = "would be deleted"
        elif inventory.delete_unchanged(metadata):
            outcome, deleted = "deleted", True
        else:
            outcome = "skipped: it has just been changed or deleted"
        screen.lines([[f"{metadata['name']} {outcome}"]])
    if not orphans:
        remarks.prose("Nothing to prune.")
    elif deleted:
        remarks.prose("A caching scheduler keeps deleted objects until you restart it.")
