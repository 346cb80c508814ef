"""Draws commands and their real output as a terminal, for the README."""

import io
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from .cluster import Cluster

COLUMNS = 80


def draw(cluster: Cluster, commands: Sequence[str], target: Path) -> None:
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    environment = cluster.environment | {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": "", "COLUMNS": str(COLUMNS)}
    for command in commands:
        shown = subprocess.run(shlex.split(command), env=environment, stdout=subprocess.PIPE, text=True, check=False)
        console.print(Text(f"$ {command}", "bold"), Text.from_ansi(shown.stdout), sep="\n")
    picture = console.export_svg(title="kubectl nrt", unique_id="nrt")
    target.write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))  # It would load a font.
