"""AMD's names can be imported, and its layouts made, so that portable programs load.

A kernel that uses one is refused."""

from __future__ import annotations

import sys
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

__path__: list[str] = []


class _Foreign(ModuleType):
    """A module or a function of AMD's."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, None)

    def __getattr__(self, name: str) -> _Foreign:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Foreign(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"{self.__name__.partition('language.')[2]} needs an AMD GPU, which tilec does not support"
        )


def _keep_keywords(layout: object, *args: object, **kwargs: object) -> None:
    vars(layout).update(kwargs)


@cache
def __getattr__(name: str) -> Any:
    if name.endswith("Layout"):
        return type(name, (), {"__init__": _keep_keywords})
    return getattr(_Foreign(__name__), name)


sys.modules.update(
    {f"{__name__}.{chip}": __getattr__(chip) for chip in ("cdna3", "cdna4", "gfx1250", "rdna3", "rdna4")}
)
