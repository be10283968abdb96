"""Stand-ins for the language's functions. The compiler defines those; Python only needs their names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from .._core import language_names


class Builtin:
    """A function of the kernel language, as the code outside kernels sees it."""

    def __init__(self, module: str, name: str) -> None:
        self.__module__, self.__name__, self.__qualname__ = module, name, name

    def __call__(self, *args: object, _semantic: object = None, **kwargs: object) -> NoReturn:
        raise ValueError(f"{self!r} can only be called inside a kernel: did you forget @triton.jit?")

    def __repr__(self) -> str:
        return f"{self.__module__}.{self.__name__}"

    def __reduce__(self) -> tuple[object, ...]:
        return builtin_named, (self.__module__, self.__name__)


@cache
def builtin_named(module: str, name: str) -> Builtin:
    return Builtin(module, name)


@cache
def _names_by_module() -> dict[str, set[str]]:
    modules: dict[str, set[str]] = {}
    for dotted_name in language_names():
        module, _, name = dotted_name.rpartition(".")
        modules.setdefault(module, set()).add(name)
    return modules


def offer_builtins(
    namespace: dict[str, Any], module: str, *unlisted: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Makes the `__getattr__` and `__dir__` by which a Python module gains all that the compiler defines in
    `module`, and the private names `unlisted`. What `namespace` defines itself comes first."""

    def list_names() -> list[str]:
        return sorted({*namespace, *_names_by_module().get(module, ())})

    def get_attribute(name: str) -> Any:
        if name == "__all__":
            return [name for name in list_names() if not name.startswith("_") and name != "offer_builtins"]
        if name.startswith("__") or not (name in unlisted or name in _names_by_module().get(module, ())):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return namespace.setdefault(name, builtin_named(module, name))

    return get_attribute, list_names
