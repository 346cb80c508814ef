"""A program written against the first release keeps working.

`first-release-names.txt` has each public name of that release with its arguments. `=` marks an optional one.
"""

import inspect
import pkgutil
import subprocess
import sys

import pytest

from unit import DATA

RELEASED = (DATA / "first-release-names.txt").read_text().splitlines()


def fault(line):
    name, has_arguments, arguments = line.removesuffix(")").partition("(")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return "is gone"
    if not has_arguments:
        return None
    then = arguments.split(", ") if arguments else []
    now = [p for p in inspect.signature(found).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    same_order = [p.name for p in now[: len(then)]] == [argument.removesuffix("=") for argument in then]
    newly_required = {p.name for p in now if p.default is p.empty} - set(then)
    return None if same_order and not newly_required else "takes other arguments"


def test_every_name_imports_and_takes_its_arguments():
    assert {line: why for line in RELEASED if (why := fault(line))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "nrt_operator.core.absent:anything",
        "nrt_operator.core.cpuset:absent",
        "nrt_operator.core.cpuset:parse_cpu_list(other)",
        "nrt_operator.core.cpuset:parse_cpu_list(text=)",
    ],
)
def test_a_broken_promise_would_be_noticed(line):
    assert fault(line)


def test_an_old_name_is_the_new_object():
    names = {}
    exec("from nrt_operator.core import errors; from nrt_operator.core.cpuset import *", names)
    assert names["errors"].NrtError is pkgutil.resolve_name("nrt_operator.core.values.errors:NrtError")
    assert names["parse_cpu_list"]("0-2") == {0, 1, 2}


def test_the_agent_does_not_load_the_table():
    code = "import sys, nrt_operator.cli.agent, nrt_operator.agent.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("nrt_operator.released.")] == []
