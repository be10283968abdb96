"""`Schedule`: each method is one step, spelled as text for the library, which checks it and takes it."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ._function import IRModule, PrimFunc, Var
from ._spelling import Expr, spell_arguments

_QUERIES = "get_block get_sblock get_loops get_child_blocks get_producers get_consumers get_output_blocks"
_PRIMITIVES = """split fuse reorder add_unit_loop parallel vectorize bind unroll annotate unannotate cache_read
    cache_write set_scope storage_align compute_at reverse_compute_at compute_inline reverse_compute_inline
    rfactor decompose_reduction blockize tensorize"""


class Handle(Expr):
    """A loop or block of one schedule, spelled as its trace names it."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a handle has no '{name}': Schedule.get gives what it stands for")


class LoopRV(Handle):
    pass


class BlockRV(Handle):
    pass


class Range(NamedTuple):
    min: int | str
    extent: int | str


class IterVar(NamedTuple):
    var: Var
    dom: Range
    kind: str


@dataclass
class Node:
    """What a handle stands for, as of the call to `Schedule.get`. A size that is not a number is text."""

    _identity: tuple[str, str]
    _script: str
    name_hint: str  # of a block, or a bound loop's axis
    annotations: dict[str, Any]
    iter_vars: list[IterVar]  # a loop has one

    loop_var = property(lambda self: self.iter_vars[0].var)
    min = property(lambda self: self.iter_vars[0].dom.min)
    extent = property(lambda self: self.iter_vars[0].dom.extent)
    kind = property(lambda self: self.iter_vars[0].kind)

    def script(self) -> str:
        return self._script

    def same_as(self, other: object) -> bool:
        return self == other


class SRef(NamedTuple):
    """A statement's place in one schedule."""

    schedule: Schedule
    stmt: Node

    def same_as(self, other: object) -> bool:
        return self == other


class Trace:
    """The steps so far. Run with `sch` a fresh schedule, they do the same again; so does `tilec run --schedule`."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = list(lines)

    def as_python(self, remove_postproc: bool = False) -> list[str]:
        return list(self._lines)

    def apply_to_schedule(self, sch: Schedule, remove_postproc: bool = False) -> None:
        from . import script

        exec(str(self), {"sch": sch, "T": script})

    def show(self, **_options: object) -> None:
        print(self)

    def __str__(self) -> str:
        return "\n".join(self._lines)


class TensorIntrin(NamedTuple):
    """A description of a block's body, and the body that `tensorize` puts in its place."""

    desc: PrimFunc
    impl: PrimFunc

    @staticmethod
    def register(name: str, desc: PrimFunc, impl: PrimFunc, override: bool = False) -> None:
        if name in Schedule._intrinsics and not override:
            raise ValueError(f"an intrinsic is registered as '{name}' already")
        Schedule._intrinsics[name] = TensorIntrin(desc, impl)

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        if name not in Schedule._intrinsics and not allow_missing:
            raise ValueError(f"no intrinsic is registered as '{name}'")
        return Schedule._intrinsics.get(name)


class Schedule:
    """Rewrites a function step by step. A step that is refused raises `ScheduleError` and changes nothing.

    docs/tensorir.md lists the steps. `seed`, `debug_mask`, `error_render_level` and `enable_check` are
    accepted and change nothing: every condition is always checked, and explained.
    """

    _intrinsics: ClassVar[dict[str, TensorIntrin]] = {}

    def __init__(
        self,
        mod: PrimFunc | IRModule,
        *,
        seed: int | None = None,
        debug_mask: object = "none",
        error_render_level: str = "detail",
        enable_check: bool = True,
    ) -> None:
        if not isinstance(mod, (PrimFunc, IRModule)):
            raise TypeError(
                f"a schedule takes a function under @T.prim_func or a module, not {type(mod).__name__}"
            )
        self._functions = {"main": mod} if isinstance(mod, PrimFunc) else dict(mod)
        names = list(self._functions)
        self.func_working_on = "main" if "main" in names else names[0] if len(names) == 1 else None
        self._handles: dict[Handle, tuple[str, str]] = {}  # the function's name, and the library's spelling
        self._lines: list[str] = []
        self._handle_count = 0

    @property
    def mod(self) -> IRModule:
        return IRModule(self._functions)

    @property
    def state(self) -> Schedule:
        return self

    @property
    def trace(self) -> Trace:
        return Trace(self._lines)

    def work_on(self, func_name: str) -> None:
        self.func_working_on = self.mod.get_global_var(func_name)
        self._lines.append(f"sch.work_on({spell_arguments((func_name,), {})})")

    def copy(self) -> Schedule:
        twin = copy.copy(self)
        twin._functions, twin._handles, twin._lines = (
            dict(self._functions),
            dict(self._handles),
            list(self._lines),
        )
        return twin

    def show(self, **_options: object) -> None:
        self.mod.show()
        self.trace.show()

    def remove_rv(self, rand_var: Handle) -> None:
        del self._handles[rand_var]

    def get(self, rand_var_or_sref: Handle) -> Node:
        facts = ast.literal_eval(self._run("get", (rand_var_or_sref,), {})[2])
        variables = [
            IterVar(Var(v["name"]), Range(v["start"], v["extent"]), v["kind"]) for v in facts["variables"]
        ]
        return Node(
            self._handles[rand_var_or_sref], facts["script"], facts["label"], facts["attributes"], variables
        )

    def get_sref(self, rand_var_or_stmt: Handle) -> SRef:
        return SRef(self, self.get(rand_var_or_stmt))

    def _run(self, step: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, PrimFunc, str]:
        """The name of the function that a step is about, that function afterwards, and the step's answer."""
        given = [*args, *kwargs.values()]
        name = args[1] if step.endswith("block") and len(args) == 2 else kwargs.get("func_name")
        lines = []
        for item in (x for value in given for x in (value if isinstance(value, (list, tuple)) else [value])):
            if isinstance(item, Handle):
                if item not in self._handles:
                    raise IndexError(f"{item} is not a handle of this schedule")
                if name not in (None, self._handles[item][0]):
                    raise ValueError(f"{step} is given handles of two functions")
                name = self._handles[item][0]
                lines.append(f"{item} = {self._handles[item][1]}")
        if (name := name or self.func_working_on) is None:
            raise ValueError("the schedule does not know which function to be working on: call work_on first")
        if step == "tensorize" and (
            intrinsic := TensorIntrin.get(label := kwargs.get("tensor_intrin") or args[1])
        ):
            for role, function in zip(intrinsic._fields, intrinsic):
                lines += [function.script(), f"{role} = {function.__name__}"]
            lines.append(f"register({spell_arguments((label,), {})}, desc, impl)")
        return name, *self._functions[name]._after(
            "\n".join([*lines, f"{step}({spell_arguments(args, kwargs)})"])
        )

    def _take(self, step: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, function, answer = self._run(step, args, kwargs)
        if step not in _QUERIES.split():
            self._functions[name] = function
        handles: list[Handle] = []
        for spelling in re.findall(r"\w+\(\d+\)", answer):
            handles.append((LoopRV if spelling[0] == "l" else BlockRV)(f"{spelling[0]}{self._handle_count}"))
            self._handles[handles[-1]] = name, spelling
            self._handle_count += 1
        is_list = answer.startswith("[")
        targets = ", ".join(map(str, handles)) + ("," if is_list and len(handles) == 1 else "")
        self._lines.append(f"{targets}{' = ' if handles else ''}sch.{step}({spell_arguments(args, kwargs)})")
        return handles if is_list else handles[0] if handles else None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in f"{_QUERIES} {_PRIMITIVES}".split():
            raise AttributeError(
                f"tilec's Schedule has no '{name}'; its primitives are {', '.join(_PRIMITIVES.split())}"
            )
        return lambda *args, **kwargs: self._take(name, args, kwargs)
