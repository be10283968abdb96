"""The layout classes, for code outside kernels.

They only hold their fields: every question goes to the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from numbers import Integral
from typing import Any

from ...._core import evaluate
from ....compiler.errors import CompilationError
from ....language._types import constexpr, dtype

Numbers = Sequence[int]
Bases = Sequence[Sequence[int]]

_CLASSES: dict[str, type] = {}


def _plain(value: Any) -> Any:
    """Without `constexpr`, and with a list for each sequence."""
    if isinstance(value, constexpr):
        return _plain(value.value)
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


@lru_cache(maxsize=1024)
def _evaluate(expression: str) -> str:
    try:
        return evaluate(expression)
    except CompilationError as error:
        raise ValueError(error.error_message) from None


def ask(function: str, *arguments: object) -> Any:
    """Calls a function of `gl` on constants.

    The compiler spells its answer in literals and layout classes."""
    answer = _evaluate(f"{function}({', '.join(repr(_plain(argument)) for argument in arguments)})")
    return _plain(eval(answer, {"__builtins__": {}}, _CLASSES))


class Picture:
    """Shows as text in a terminal, and as SVG in a notebook."""

    def __init__(self, call: str) -> None:
        self._call = call

    def __repr__(self) -> str:
        return _evaluate(self._call % "text")

    def _repr_svg_(self) -> str:
        return _evaluate(self._call % "svg")


class Layout:
    _module = ""  # what the compiler needs before the class's name

    def __init_subclass__(cls) -> None:
        _CLASSES[cls.__name__] = cls

    def __post_init__(self) -> None:
        vars(self).update({name: _plain(value) for name, value in vars(self).items()})
        listed = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))  # type: ignore[arg-type]
        vars(self)["_text"] = f"{self._module}{type(self).__name__}({listed})"

    def __repr__(self) -> str:
        return str(vars(self)["_text"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other := _plain(other), Layout) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __getattr__(self, name: str) -> Any:
        if name not in ("rank", "cga_layout"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return ask("getattr", self, name)

    def draw(
        self, shape: Numbers, element_bitwidth: int | None = None, access: Layout | None = None
    ) -> Picture:
        """Which thread and register hold each element; or for a shared layout its bank, and the conflicts
        of `access`."""
        return Picture(f"{self!r}.draw({_plain(shape)}, {element_bitwidth}, {access!r}, '%s')")


class DistributedLayout(Layout):
    """Says which thread holds each element of a tensor."""


class SharedLayout(Layout):
    """Says where each element lies in shared memory."""


@dataclass(frozen=True, eq=False, repr=False)
class AutoLayout(DistributedLayout):
    """Inferred from the `set_auto_layout` that reaches the tensor."""


@dataclass(frozen=True, eq=False, repr=False)
class CoalescedLayout(DistributedLayout):
    """Chosen to suit the loads and stores that the tensor takes part in."""


@dataclass(frozen=True, eq=False, repr=False)
class BlockedLayout(DistributedLayout):
    size_per_thread: Numbers
    threads_per_warp: Numbers
    warps_per_cta: Numbers
    order: Numbers
    cga_layout: Bases = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class SliceLayout(DistributedLayout):
    dim: int
    parent: DistributedLayout


@dataclass(frozen=True, eq=False, repr=False)
class NVMMADistributedLayout(DistributedLayout):
    version: Numbers
    warps_per_cta: Numbers
    instr_shape: Numbers
    cga_layout: Bases = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class DotOperandLayout(DistributedLayout):
    operand_index: int
    parent: DistributedLayout
    k_width: int


@dataclass(frozen=True, eq=False, repr=False)
class DistributedLinearLayout(DistributedLayout):
    reg_bases: Bases
    lane_bases: Bases
    warp_bases: Bases
    block_bases: Bases
    shape: Numbers


@dataclass(frozen=True, eq=False, repr=False)
class SwizzledSharedLayout(SharedLayout):
    vec: int
    per_phase: int
    max_phase: int
    order: Numbers
    cga_layout: Bases = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class NVMMASharedLayout(SharedLayout):
    swizzle_byte_width: int
    element_bitwidth: int
    rank: int = 2
    transposed: bool = False
    fp4_padded: bool = False
    cga_layout: Bases = field(default_factory=list)

    @staticmethod
    def get_default_for(
        block_shape: Numbers,
        dtype: dtype,
        transposed: bool = False,
        fp4_padded: bool = False,
        cga_layout: Bases | None = None,
    ) -> Any:
        """The layout with the widest swizzle that the block allows."""
        return ask(
            "NVMMASharedLayout.get_default_for", block_shape, dtype, transposed, fp4_padded, cga_layout
        )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PaddedSharedLayout(SharedLayout):
    interval_padding_pairs: Bases
    offset_bases: Bases
    block_bases: Bases
    shape: Numbers

    def __init__(
        self,
        interval_padding_pairs: Bases,
        offset_bases: Bases,
        block_bases: Bases | None = None,
        shape: Numbers = (),
        cga_layout: Bases = (),  # a later name for `block_bases`
    ) -> None:
        vars(self).update(
            interval_padding_pairs=interval_padding_pairs, offset_bases=offset_bases, shape=shape
        )
        vars(self).update(block_bases=cga_layout if block_bases is None else block_bases)
        self.__post_init__()

    @staticmethod
    def with_identity_for(interval_padding_pairs: Bases, shape: Numbers, order: Numbers) -> Any:
        return ask("PaddedSharedLayout.with_identity_for", interval_padding_pairs, shape, order)


@dataclass(frozen=True, eq=False, repr=False)
class SharedLinearLayout(SharedLayout):
    offset_bases: Bases
    block_bases: Bases = field(default_factory=list)
    alignment: int = 16


def warps_per_cta(layout: DistributedLayout, shape: Numbers) -> Any:
    return ask("gl.warps_per_cta", layout, shape)
