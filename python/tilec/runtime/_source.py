"""A Python function whose source and surroundings the compiler reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from ..language._types import constexpr

if TYPE_CHECKING:
    import ast
    import inspect


class SourceFunction:
    """Decorating only notes the lines of the function's file. The rest is worked out when it is first used."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        import linecache

        self.fn = fn
        self.__name__, self.__qualname__ = fn.__name__, fn.__qualname__
        self.__module__, self.__doc__ = fn.__module__, fn.__doc__
        while hasattr(fn, "__wrapped__"):
            fn = fn.__wrapped__
        self._function: Any = fn
        self.__globals__ = self._globals = fn.__globals__
        self._path, self._free_names = fn.__code__.co_filename, fn.__code__.co_freevars
        linecache.checkcache(self._path)
        self._file_lines = linecache.getlines(self._path, self._globals)
        self._edited_source: str | None = None
        self.hash: str | None = None

    @cached_property
    def signature(self) -> inspect.Signature:
        import inspect

        return inspect.signature(self._function)

    @cached_property
    def _source_lines(self) -> tuple[list[str], int]:
        import inspect

        first = self._function.__code__.co_firstlineno
        if lines := self._file_lines[first - 1 :]:
            return inspect.getblock(lines), first
        try:
            return inspect.getsourcelines(self._function)
        except OSError as error:
            raise ValueError(
                f"the source of {self.__name__} cannot be found: define kernels in a file or a notebook"
            ) from error

    @cached_property
    def raw_src(self) -> list[str]:
        return self._source_lines[0]

    @cached_property
    def starting_line_number(self) -> int:
        return self._source_lines[1]

    @property
    def src(self) -> str:
        """The source from `def` on, without its indentation."""
        if self._edited_source is not None:
            return self._edited_source
        import textwrap

        start = next(index for index, line in enumerate(self.raw_src) if line.split()[:1] == ["def"])
        return textwrap.dedent("".join(self.raw_src[start:]))

    @src.setter
    def src(self, text: str) -> None:
        self._unsafe_update_src(text)

    def _unsafe_update_src(self, text: str) -> None:
        """Replaces the source. Kernels that call this function and are already compiled do not notice."""
        self._edited_source, self.hash = text, None

    def parse(self) -> ast.Module:
        import ast

        return ast.parse(self.src)

    def get_capture_scope(self) -> dict[str, Any]:
        return self._globals | self._closure()

    @property
    def cache_key(self) -> str:
        """A hash of the source, with that of the functions and constants that it reaches."""
        if self.hash is None:
            import hashlib

            self.hash = hashlib.sha256("\n".join(self._dependencies(set())).encode()).hexdigest()
        return self.hash

    def _dependencies(self, seen: set[int]) -> Iterator[str]:
        seen.add(id(self))
        yield self.src
        names = self._names
        scopes = [self._closure(), self._globals]
        scopes += [vars(found) for name in names if isinstance(found := self._globals.get(name), ModuleType)]
        for value in (scope[name] for scope in scopes for name in names if name in scope):
            if isinstance(value, SourceFunction) and id(value) not in seen:
                yield from value._dependencies(seen)
            elif isinstance(value, (constexpr, int, float, str)):
                yield repr(value)

    def _located_source(self) -> tuple[str, str, int]:
        """The text that the compiler reads, with its path and first line."""
        return self._edited_source or "".join(self.raw_src), self._path, self.starting_line_number

    def _defaults(self) -> dict[str, Any]:
        parameters = self.signature.parameters.values()
        return {entry.name: entry.default for entry in parameters if entry.default is not entry.empty}

    def _closure(self) -> dict[str, Any]:
        found = {}
        for index, name in enumerate(self._free_names):
            try:
                found[name] = self._function.__closure__[index].cell_contents
            except ValueError:  # not assigned yet
                pass
        return found

    def _scope_of(self, name: str) -> dict[str, Any]:
        return self._closure() if name in self._free_names else self._globals

    @cached_property
    def _names(self) -> list[str]:
        """Those that the function may look up, as variables or as attributes."""
        return sorted(_names_in(self._function.__code__))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the source and the values that it names, so it loads where its module is unknown."""
        scope = self.get_capture_scope()
        named = {name: scope[name] for name in self._names if name in scope}
        return vars(self) | {
            "signature": self.signature,
            "_source_lines": self._source_lines,
            "_globals": {
                name: _ByName(value) if isinstance(value, ModuleType) else value
                for name, value in named.items()
            },
            "_free_names": (),
            **dict.fromkeys(["fn", "__globals__", "_function", "_file_lines"]),
        }


class _ByName:
    """Pickles as an import of the module."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__

    def __reduce__(self) -> tuple[object, ...]:
        return import_module, (self.name,)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(code.co_freevars, *inner)
