"""Makes `import triton` (and `import tvm`) give tilec, without touching an installed copy of either.

The folder `_aliases` holds a one-file package for each borrowed name, and Triton's distribution metadata
(as an egg-info file, since a wheel may not hold a second dist-info folder).
Putting it first on the path is all that installing takes, and child processes inherit it through PYTHONPATH.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_ALIASES = os.path.join(_PACKAGE, "_aliases")


def install() -> None:
    """Makes `import triton` give tilec, in this process and in those that it starts from now on."""
    loaded = sys.modules.get("triton")
    if loaded is not None and not str(getattr(loaded, "__file__", "")).startswith(_ALIASES):
        raise RuntimeError(
            "Triton itself is already imported: call tilec.install() before anything imports triton, "
            "or start the program with `python -m tilec`"
        )
    if _ALIASES in sys.path:
        sys.path.remove(_ALIASES)
    sys.path.insert(0, _ALIASES)
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_ALIASES, *inherited, *_path_to_tilec()]))


def _path_to_tilec() -> list[str]:
    """What a child needs on its path to find tilec: nothing, unless this is a source tree."""
    root = os.path.dirname(_PACKAGE)
    return [root] if os.path.isdir(os.path.join(root, "extension")) else []


class _AliasImporter:
    """Finds and loads `alias.x.y` as the very module `target.x.y`, so that classes have one identity."""

    def __init__(self, alias: str, target: str, moved: dict[str, str]) -> None:
        self.alias, self.target, self.moved = alias, target, moved

    def real_name(self, name: str) -> str:
        inner = name.removeprefix(self.alias + ".")
        return f"{self.target}.{self.moved.get(inner, inner)}"

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(self.alias + "."):
            return None
        from importlib.util import find_spec

        real = find_spec(self.real_name(name))
        if real is None:
            return None
        spec = ModuleSpec(name, self, origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        real = importlib.import_module(self.real_name(module.__name__))
        if sys.modules.get(module.__name__) is module:
            sys.modules[module.__name__] = real
        else:  # the caller is loading a private copy, and may edit it
            vars(module).update(vars(real))


def alias_package(alias: str, target: str, **moved: str) -> Callable[[str], object]:
    """Serves the submodules of `target` under the name `alias`, and returns the `__getattr__` for `alias`.
    `moved` gives the submodules whose names differ."""
    sys.meta_path.insert(0, _AliasImporter(alias, target, moved))
    package = importlib.import_module(target)

    def get_attribute(name: str) -> object:
        if name in moved:
            return importlib.import_module(f"{alias}.{name}")
        try:
            return getattr(package, name)
        except AttributeError:
            raise AttributeError(f"module {alias!r} (provided by tilec) has no attribute {name!r}") from None

    return get_attribute
