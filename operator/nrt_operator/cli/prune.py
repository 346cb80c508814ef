"""`nrt prune`"""

import click

from nrt_operator.cli.connection import with_inventory
from nrt_operator.cli.terminal import Screen
from nrt_operator.kube.inventory import Inventory


@click.command("prune")
@click.option("--dry-run", is_flag=True, help="List the objects and delete nothing.")
@with_inventory
def command(inventory: Inventory, dry_run: bool) -> None:
    """Delete this operator's objects whose node has no agent pod."""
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
