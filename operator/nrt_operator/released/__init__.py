"""Keeps the Python names of the first release importable. Nothing else in the package uses them."""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_PREFIX = "nrt_operator."


class FormerModules:
    """An import hook that serves the modules which have moved.

    It is last on `sys.meta_path`, so Python asks it only for a module that doesn't exist. Only then is the table read.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        from nrt_operator.released.names import MODULES

        # importlib.abc.Loader would only add its imports to every start.
        return ModuleSpec(name, self) if name.removeprefix(_PREFIX) in MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__.removeprefix(_PREFIX))


def _find(module: str, name: str) -> object:
    from nrt_operator.released.names import MODULES, NAMES

    if name == "__all__":
        listed = (old.partition(":")[2] for old in NAMES if old.startswith(f"{module}:"))
        return [*listed, *(each for each in vars(import_module(_PREFIX + MODULES[module])) if each[0] != "_")]
    home, _, current = NAMES.get(f"{module}:{name}", f"{MODULES[module]}:{name}").partition(":")
    return getattr(import_module(_PREFIX + home), current)
