"""`tilec.tensorir` under the names that TVM has given it, in old and new spellings."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from .. import tensorir
from ..compiler.errors import CompilationError
from ..errors import TritonError
from ..tensorir import IRModule, T, _schedule, _tensor, compile  # noqa: A004
from ..tensorir._tensor import cpu, cuda, device

__all__ = ["IRModule", "build", "compile", "cpu", "cuda", "device", "gpu"]
gpu = cuda


def build(mod: Any, target: object = None, **options: object) -> tensorir.Executable:
    return compile(mod, target, **options)


class Target(str):
    def __new__(cls, target: object, host: object = None) -> Target:
        return super().__new__(cls, "cuda" if _tensor.target_kind(target) == "cuda" else "llvm")


def _offer(paths: str, contents: ModuleType | dict[str, Any]) -> None:
    """Makes each of the dotted paths a module below this one."""
    for path in paths.split():
        name = f"{__name__}.{path}"
        module = (
            contents
            if isinstance(contents, ModuleType)
            else module_from_spec(ModuleSpec(name, None, is_package=True))
        )
        if isinstance(contents, dict):
            vars(module).update(contents)
        parent, _, leaf = name.rpartition(".")
        sys.modules[name] = module
        setattr(sys.modules[parent], leaf, module)


def _pick(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_SCHEDULING = (
    _pick(tensorir, "Schedule ScheduleError TensorIntrin")
    | _pick(_schedule, "Trace LoopRV BlockRV")
    | {"SBlockRV": _schedule.BlockRV}
)
_EXPRESSIONS = _pick(
    T,
    "decl_buffer const IntImm FloatImm Cast Select if_then_else floordiv floormod min max exp reinterpret Expr PrimExpr",
)
_TENSORS = _pick(_tensor, "Tensor Device cpu cuda device empty tensor from_dlpack") | {
    "array": _tensor.tensor,
    "NDArray": _tensor.Tensor,
}

_offer("script script.parser", _pick(tensorir, "ir_module from_source"))
_offer("script.ir script.parser.ir", _pick(tensorir, "ir_module"))
_offer("script.tir script.tirx script.parser.tir script.parser.tirx", T)
_offer("ir ir.module", _pick(tensorir, "IRModule structural_equal assert_structural_equal"))
_offer("tir tirx s_tir", _SCHEDULING | _EXPRESSIONS | {"PrimFunc": tensorir.PrimFunc, "build": build})
_offer("tir.schedule s_tir.schedule", _SCHEDULING)
_offer(
    "runtime nd",
    _TENSORS
    | {"load_module": tensorir.load_module, "Module": tensorir.Executable, "Executable": tensorir.Executable},
)
_offer("target", {"Target": Target})
_offer("error", {"TVMError": TritonError, "DiagnosticError": CompilationError})
TVMError = TritonError
