"""Output for programs: JSON, YAML and CSV."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import yaml

from nrt_operator.cli.terminal import printable

FOR_PEOPLE = ("table", "wide")
FOR_PROGRAMS = ("json", "yaml", "csv")

Record = Mapping[str, object]
_Item = TypeVar("_Item", bound=Record)

_FORMULA_STARTS = ("=", "+", "-", "@")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A dumper that writes a repeated value out again, since an alias would surprise a reader."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def write_items(
    output: str,
    items: Iterable[_Item],
    columns: Sequence[str],
    rows_of: Callable[[_Item], Iterable[Record]] = lambda item: [item],
) -> None:
    """Writes each item as it comes, so a long list is never held whole. `rows_of` flattens one for CSV."""
    remaining = iter(items)
    first = next(remaining, None)  # If the list can't be read, nothing has been written.
    if output == "csv":
        write_header(columns)
        write_rows((row for item in chain([first] if first else [], remaining) for row in rows_of(item)), columns)
    elif first is None:
        sys.stdout.write('{"items": []}\n' if output == "json" else "items: []\n")
    elif output == "json":
        sys.stdout.write(f'{{"items": [\n{json.dumps(first)}')
        sys.stdout.writelines(f",\n{json.dumps(item)}" for item in remaining)
        sys.stdout.write("\n]}\n")
    else:
        sys.stdout.write(f"items:\n{_yaml([first])}")
        sys.stdout.writelines(_yaml([item]) for item in remaining)


def write_document(output: str, item: Record) -> None:
    """One of a stream of JSON or YAML documents."""
    sys.stdout.write(f"{json.dumps(item)}\n" if output == "json" else f"---\n{_yaml(item)}")


def write_header(columns: Sequence[str]) -> None:
    sys.stdout.write(",".join(columns) + "\n")


def write_rows(rows: Iterable[Record], columns: Sequence[str]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows([_cell(row.get(name)) for name in columns] for row in rows)


def _yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=2**20)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text  # A spreadsheet would run it.
