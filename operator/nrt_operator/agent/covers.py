"""Ends the agent when it can see into a folder that the chart hides from it.

A cover is an empty mount over a folder of the kubelet's. When that folder is removed or renamed on the node, Linux
takes the mount away with it, and a new folder of that name is in plain view. Only a new container has the cover again.
"""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from nrt_operator.core.values.errors import NrtError

CHECK_SECONDS = 2.0


class CoverError(NrtError):
    """A folder that should look empty doesn't."""

    cause = "cover"


async def guard_covers(folders: Sequence[Path]) -> None:
    """Never returns. Raises CoverError once one of the folders shows anything."""
    while True:
        if exposed := [str(folder) for folder in folders if _shows_anything(folder)]:
            raise CoverError(
                f"the cover over {', '.join(exposed)} is gone, as happens when the folder is made anew on the node; "
                "exiting, so that the container restarts with its covers"
            )
        await asyncio.sleep(CHECK_SECONDS)


def _shows_anything(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
