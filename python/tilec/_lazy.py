"""Lets a package offer submodules as attributes without paying for them when it is imported."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_submodules(package: str, *names: str) -> Callable[[str], Any]:
    """The package's `__getattr__`."""

    def get_attribute(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return get_attribute
