"""Building functions, calling them, timing them, and saving them."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._core import tensorir_emit, tensorir_kernel, tensorir_launch
from ..errors import ArgumentError
from ._function import IRModule, PrimFunc, from_source
from ._tensor import Device, Tensor, simulates_gpu, target_kind

_FORMAT, _VERSION = "tilec-tensorir", 1
_FORMATS = {"ir": 1, "c": 3, "ptx": 4}  # tilec_format


class Function:
    """A checked function. Its kernels are compiled when it is first called."""

    def __init__(self, function: PrimFunc, is_for_gpu: bool | None) -> None:
        self._kernel, self._is_for_gpu = tensorir_kernel(function._handle), is_for_gpu
        self._name, self._count = function.__name__, len(self._kernel.names)

    def __call__(self, *args: object) -> None:
        if len(args) != self._count:
            raise ArgumentError(f"{self._name} takes {self._count} arguments, but {len(args)} are given")
        arrays = tuple([argument._array if type(argument) is Tensor else argument for argument in args])
        tensorir_launch(
            self._kernel, None if self._is_for_gpu and simulates_gpu() else self._is_for_gpu, arrays
        )


class BenchmarkResult(NamedTuple):
    """Seconds for one call, in each repeat."""

    results: tuple[float, ...]
    mean: float
    median: float
    min: float
    max: float
    std: float


class Executable:
    """Built functions. Call it if there is just one, or pick one by name."""

    def __init__(self, module: IRModule, kind: str | None) -> None:
        self._module, self._kind = module, kind
        self._functions = {
            name: Function(f, None if kind is None else kind == "cuda") for name, f in module.items()
        }
        self._symbols = {f.attrs["global_symbol"]: self._functions[name] for name, f in module.items()}
        self.entry_name = "main" if "main" in module or len(module) != 1 else next(iter(module))

    def __getitem__(self, name: str) -> Function:
        if function := self._functions.get(name) or self._symbols.get(name):
            return function
        raise AttributeError(f"this module has no function '{name}'; it has {', '.join(self._functions)}")

    get_function = __getitem__

    def __call__(self, *args: object) -> None:
        self[self.entry_name](*args)

    def jit(self) -> Executable:
        return self

    @property
    def mod(self) -> Executable:
        return self

    def inspect_source(self, fmt: str = "") -> str:
        """The generated "c", "ptx" or "ir"; by default, what the target runs."""
        fmt = fmt or ("ptx" if self._kind == "cuda" else "c")
        if fmt not in _FORMATS:
            raise ValueError(f"the formats are {', '.join(_FORMATS)}, not '{fmt}'")
        target = "sm_90" if fmt == "ptx" or (fmt == "ir" and self._kind == "cuda") else "native"
        return "".join(tensorir_emit(f._kernel, _FORMATS[fmt], target) for f in self._functions.values())

    get_source = inspect_source

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        **_: object,
    ) -> Callable[..., BenchmarkResult]:
        function = self[func_name]

        def time_calls(count: int, args: tuple[object, ...]) -> float:
            start = time.perf_counter()
            for _ in range(count):
                function(*args)
            dev.sync()
            return time.perf_counter() - start

        def evaluate(*args: object) -> BenchmarkResult:
            time_calls(1, args)
            count = number
            results: list[float] = []
            while len(results) < repeat:
                if (seconds := time_calls(count, args)) * 1000 < min_repeat_ms:
                    count *= 2
                else:
                    results.append(seconds / count)
            summary = statistics.fmean, statistics.median, min, max, statistics.pstdev
            return BenchmarkResult(tuple(results), *(float(measure(results)) for measure in summary))

        return evaluate

    def export_library(self, file_name: str | os.PathLike[str], **_options: object) -> None:
        """Saves the functions for `load_module`. The file holds their scripts, and is no shared object."""
        scripts = {name: function.script() for name, function in self._module.items()}
        record = {"format": _FORMAT, "version": _VERSION, "target": self._kind, "functions": scripts}
        Path(file_name).write_text(json.dumps(record, indent=1), encoding="utf-8")


def compile(mod: PrimFunc | IRModule, target: object = None, **_options: object) -> Executable:  # noqa: A001
    """Checks the functions. `target` is "llvm" or "c" for the CPU, "cuda", or None for wherever the tensors are."""
    if not isinstance(mod, (PrimFunc, IRModule)):
        raise TypeError(
            f"only a function under @T.prim_func or a module can be built, not {type(mod).__name__}"
        )
    module = IRModule({"main": mod}) if isinstance(mod, PrimFunc) else mod
    return Executable(module, None if target is None else target_kind(target))


def load_module(path: str | os.PathLike[str]) -> Executable:
    try:
        record = json.loads(Path(path).read_bytes())
        is_ours = record["format"] == _FORMAT and record["version"] == _VERSION
    except (ValueError, KeyError, TypeError):
        is_ours = False
    if not is_ours:
        raise ValueError(f"{path} was not written by export_library of this version of tilec")
    return Executable(
        IRModule({name: from_source(text) for name, text in record["functions"].items()}), record["target"]
    )
