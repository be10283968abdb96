"""Functions, modules of them, and structural equality."""

from __future__ import annotations

import ast
import functools
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._core import tensorir_describe, tensorir_read, tensorir_schedule
from ._spelling import Host, spell


class Var(NamedTuple):
    name: str


class PrimFunc:
    """A TensorIR function. It never changes."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def _after(self, steps: str) -> tuple[PrimFunc, str]:
        handle, answer = tensorir_schedule(self._handle, steps)
        return PrimFunc(handle), answer

    @functools.cached_property
    def _description(self) -> Any:
        return ast.literal_eval(self._after("describe()")[1])

    @property
    def __name__(self) -> str:
        return str(self._description["name"])

    @property
    def params(self) -> list[Var]:
        return [Var(name) for name in self._description["parameters"]]

    @property
    def attrs(self) -> dict[str, Any]:
        return {"global_symbol": self.__name__, **self._description["attributes"]}

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> PrimFunc:
        pairs = {key: value} if isinstance(key, str) else key
        return self._after("\n".join(f"with_attr({spell(k)}, {spell(v)})" for k, v in pairs.items()))[0]

    def specialize(self, param_map: Mapping[Var | str, object]) -> PrimFunc:
        """Fixes parameters: a number for a number, and `T.Buffer(shape, dtype)` for a buffer."""
        named = {key.name if isinstance(key, Var) else key: value for key, value in param_map.items()}
        return self._after(f"specialize({spell(named)})")[0]

    def script(self, **_options: object) -> str:
        return str(tensorir_describe(self._handle))

    def show(self, **_options: object) -> None:
        print(self.script())

    def same_as(self, other: object) -> bool:
        return self is other

    __repr__ = script


class IRModule(Mapping[str, PrimFunc]):
    """Functions by name."""

    def __init__(self, functions: Mapping[str, PrimFunc] | None = None) -> None:
        self.functions = dict(functions or {})

    @staticmethod
    def from_expr(expr: PrimFunc) -> IRModule:
        return IRModule({expr.attrs["global_symbol"]: expr})

    def __getitem__(self, name: str) -> PrimFunc:
        return self.functions[name]

    def __setitem__(self, name: str, function: PrimFunc) -> None:
        self.functions[name] = function

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)

    def __len__(self) -> int:
        return len(self.functions)

    def get_global_var(self, name: str) -> str:
        self[name]
        return name

    def get_global_vars(self) -> list[str]:
        return list(self)

    def script(self, **_options: object) -> str:
        parts = [f.script().replace(f"def {f.__name__}(", f"def {name}(", 1) for name, f in self.items()]
        return "@I.ir_module\nclass Module:\n" + textwrap.indent("\n".join(parts) or "pass\n", "    ")

    def show(self, **_options: object) -> None:
        print(self.script())

    __repr__ = script


def ir_module(mod: type | None = None, **_options: object) -> Any:
    """Makes a module of a class's `@T.prim_func` functions."""
    if mod is None:
        return ir_module
    return IRModule({name: value for name, value in vars(mod).items() if isinstance(value, PrimFunc)})


def from_source(program: str, extra_vars: Mapping[str, object] | None = None, **_options: object) -> Any:
    """Reads one function, or a class of them, from text."""
    host = Host(extra_vars) if extra_vars else None
    if "class " in program:
        for node in ast.parse(textwrap.dedent(program)).body:
            if isinstance(node, ast.ClassDef):
                names = [member.name for member in node.body if isinstance(member, ast.FunctionDef)]
                return IRModule(
                    {
                        name: PrimFunc(tensorir_read("<script>", program, f"{node.name}.{name}", host))
                        for name in names
                    }
                )
    return PrimFunc(tensorir_read("<script>", program, None, host))


def _difference(lhs: object, rhs: object) -> str | None:
    if isinstance(lhs, PrimFunc) and isinstance(rhs, PrimFunc):
        difference: str | None = tensorir_describe(lhs._handle, rhs._handle)
        return difference
    if isinstance(lhs, IRModule) and isinstance(rhs, IRModule):
        if set(lhs) != set(rhs):
            return f"the functions differ: {sorted(lhs)} against {sorted(rhs)}"
        return next(
            (f"in {name}, {found}" for name in lhs if (found := _difference(lhs[name], rhs[name]))), None
        )
    return None if type(lhs) is type(rhs) and lhs == rhs else f"{lhs!r} differs from {rhs!r}"


def structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> bool:
    """Whether two functions or modules are the same but for names, with index arithmetic in normal form."""
    return _difference(lhs, rhs) is None


def assert_structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> None:
    if difference := _difference(lhs, rhs):
        raise ValueError(f"{difference}\n\n{lhs}\n{rhs}")
