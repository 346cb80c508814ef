"""Text for people. It all goes through `Screen`, so nothing from the cluster can become an escape or markup."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

INDENT = "  "
MAX_PROSE_WIDTH = 120

_GAP = "  "
_BAR_WIDTH = 10
_MIN_FIRST_COLUMN = 12
_MIN_LAST_COLUMN = 30


class Styled(NamedTuple):
    """Text, and a style as rich names it."""

    text: str
    style: str = ""


Piece = str | Styled
Line = Sequence[Piece]


class Row(NamedTuple):
    """A row of a table. One with a single cell is a heading, and runs across the columns."""

    cells: Sequence[Piece | Line]
    depth: int = 0


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(symbol if symbol.isprintable() else "?" for symbol in text)


def usage_bar(used: int, whole: int) -> Line:
    """Draws a bar that is empty only if nothing is used, and full only if nothing is left."""
    if whole <= 0:
        return []
    filled = _BAR_WIDTH if used >= whole else min(_BAR_WIDTH - 1, max(used > 0, round(_BAR_WIDTH * used / whole)))
    colour = "red" if used >= whole else "yellow" if used >= 0.75 * whole else "green"
    return [Styled("█" * filled, colour), Styled("░" * (_BAR_WIDTH - filled), "dim")]


class Screen:
    """Standard output or standard error, for text that is wrapped and aligned to the terminal."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr)
        self.width = self._console.width
        self._encoding = self._console.encoding
        self._colours = COLOR_SYSTEMS.get(self._console.color_system or "")

    def lines(self, lines: Iterable[Line]) -> None:
        remaining = iter(lines)
        while batch := list(islice(remaining, 1000)):
            # Left to print it, rich would take far longer, and exit with 1 on a closed pipe.
            self._console.file.write("".join(f"{''.join(map(self._render, line))}\n" for line in batch))
            self._console.file.flush()

    def prose(self, text: str, depth: int = 0, lead: Styled | None = None) -> None:
        """Prints wrapped text after `lead`, a label in a style of its own. Further lines start under the text."""
        margin: Line = [INDENT * depth, lead, " "] if lead else [INDENT * depth]
        width = min(self.width, MAX_PROSE_WIDTH)
        if _length(margin) > width // 2:  # Too little would be left beside it.
            self.lines([margin[:-1]])
            margin = [INDENT * (depth + 1)]
        first, *others = _wrap(text, width - _length(margin))
        self.lines([[*margin, first], *([" " * _length(margin), line] for line in others)])

    def table(self, header: Sequence[str], rows: Iterable[Row], right: range = range(0)) -> None:
        """Prints a table, with the columns in `right` aligned right. A long first cell gets a line of its own."""
        table = [
            [[INDENT * depth, *_as_line(first)], *map(_as_line, others)]
            for (first, *others), depth in (Row([Styled(name, "bold") for name in header]), *rows)
        ]
        widths = [max(_length(row[column]) for row in table if row[1:]) for column in range(len(header))]
        between = sum(widths[1:-1]) + len(_GAP) * (len(widths) - 1)
        last = widths[-1] if len(widths) - 1 in right else min(widths[-1], _MIN_LAST_COLUMN)
        widths[0] = min(widths[0], max(_MIN_FIRST_COLUMN, self.width - between - last))
        widths[-1] = min(widths[-1], max(last, self.width - between - widths[0]))
        self.lines(line for row in table for line in _lay_out(row, widths, right))

    def _render(self, piece: Piece) -> str:
        text, style = piece if isinstance(piece, Styled) else (piece, "")
        if not text.isascii() and not self._encoding.startswith("utf"):
            text = text.replace("█", "#").replace("░", ".").encode("ascii", "replace").decode()
        if not style:
            return printable(text)
        look = Style.parse(style)
        look = look.without_color if self._console.no_color else look
        return look.render(printable(text), color_system=self._colours)


def _lay_out(row: Sequence[Line], widths: Sequence[int], right: range) -> Iterator[Line]:
    cells = list(row)
    if len(cells) == 1 or _length(cells[0]) > widths[0]:
        yield cells[0]
        cells[0] = []
    while cells and not _length(cells[-1]):
        cells.pop()
    overflow: list[str] = []
    if len(cells) == len(widths) and _length(cells[-1]) > widths[-1]:
        first, *overflow = _wrap("".join(map(_text, cells[-1])), widths[-1])
        cells[-1] = [first]
    line: list[Piece] = []
    for column, cell in enumerate(cells):
        padding = " " * (widths[column] - _length(cell))
        line += [padding, *cell, _GAP] if column in right else [*cell, padding + _GAP]
    if line:
        yield line[:-1]
    for text in overflow:
        yield [" " * (sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)), text]


def _wrap(text: str, width: int) -> list[str]:
    """Breaks text into lines. Names and ids stay whole, so that they can be copied."""
    lines: list[str] = []
    for word in printable(text).split():
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= max(width, 20):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines or [""]


def _as_line(cell: Piece | Line) -> Line:
    return [cell] if isinstance(cell, str | Styled) else cell


def _text(piece: Piece) -> str:
    return piece.text if isinstance(piece, Styled) else piece


def _length(line: Line) -> int:
    """The line's width in columns of the terminal, where a wide character takes two."""
    texts = map(_text, line)
    return sum(len(text) if text.isascii() else cell_len(printable(text)) for text in texts)
