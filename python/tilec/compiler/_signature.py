"""A kernel with a declared signature: what `triton.compile` takes in place of arguments."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from .._torch.mlir import Module
from ..language._types import parse_type
from ..runtime._tensors import MockTensor
from ..runtime.jit import JITFunction, mangle_type

Path = tuple[int, ...]  # a parameter's number, then an index for each level of tuple


class ASTSource:
    """`signature` gives each parameter's type by name, as "*fp32", "i64" or "constexpr"; `constexprs` gives the
    constants, by name or path; `attrs` may say by path that a value is a multiple of 16."""

    def __init__(
        self,
        fn: JITFunction[Any],
        signature: dict[str, Any],
        constexprs: dict[Any, Any] | None = None,
        attrs: dict[Path, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature, self.attrs = fn, fn.__name__, dict(signature), attrs or {}
        self.constants: dict[Path, Any] = {}
        self.extras: dict[str, Any] = {}  # what `**meta` collects
        for key, value in (constexprs or {}).items():
            if not isinstance(key, str) or key in fn.arg_names:
                self.constants[(fn.arg_names.index(key),) if isinstance(key, str) else key] = value

    @classmethod
    def of_call(cls, fn: JITFunction[Any], arguments: dict[str, Any]) -> ASTSource:
        """The signature that a launch gave to `fn`. It keeps no tensor alive."""
        constants = {param.name: arguments[param.name] for param in fn.params if param.is_constexpr}
        signature = {
            name: "constexpr" if name in constants else mangle_type(arguments[name]) for name in fn.arg_names
        }
        source = cls(fn, signature, constants)
        source.extras = {name: value for name, value in arguments.items() if name not in signature}
        source.launched = fn
        if fn._repr:
            ones = {name: 1 for name in fn.arg_names if type(arguments[name]) is int and arguments[name] == 1}
            source.name = fn.repr(SimpleNamespace(signature=signature, constants=ones | constants))
        return source

    def hash(self) -> str:
        import hashlib

        constants = sorted(
            (path, getattr(value, "cache_key", value)) for path, value in self.constants.items()
        )
        return hashlib.sha256(
            f"{self.fn.cache_key} {self.signature} {constants} {self.attrs}".encode()
        ).hexdigest()

    @cached_property
    def launched(self) -> JITFunction[Any]:
        """A copy of `fn` whose parameters are declared as the signature says."""
        function = copy.copy(self.fn)
        function.params = [copy.copy(param) for param in self.fn.params]
        for param in function.params:
            declared = self.signature.get(param.name, "constexpr")
            param.is_constexpr = (param.num,) in self.constants or declared == "constexpr"
            param.annotation = declared if isinstance(declared, str) and not param.is_constexpr else ""
        return function

    @cached_property
    def complete(self) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
        """Puts the constants in their places among a launch's arguments, whether or not it gave values for them."""
        fixed, count = (
            {path[0]: value for path, value in self.constants.items() if len(path) == 1},
            len(self.fn.arg_names),
        )
        first = count - len(fixed)
        if all(index >= first for index in fixed):
            return partial(_replace_tail, first, tuple(fixed[index] for index in range(first, count)))
        return partial(_interleave, sorted(fixed.items()), first)

    def examples(self, device: str) -> list[Any]:
        """Arguments of the declared types, which look as the real ones are likely to."""
        defaults = self.fn._defaults()
        return [
            self._example(self.signature.get(name, "constexpr"), (num,), defaults.get(name), device)
            for num, name in enumerate(self.fn.arg_names)
        ]

    def emit(self, keywords: dict[str, Any], format: int) -> str:
        """A stage of compiling the examples, by its tilec_format. It needs no device."""
        return self.launched._kernel.emit(format, tuple(self.examples("cpu")), keywords)

    def load(self, keywords: dict[str, Any], device: str) -> Any:
        """The `CompiledKernel` of the variant that the examples need."""
        return self.launched._kernel.compile(*self.examples(device), **keywords)

    def make_ir(
        self, target: object, options: object, functions: object, modules: object, context: object
    ) -> Module:
        return Module(self)

    def _example(self, declared: Any, path: Path, default: Any, device: str) -> Any:
        if path in self.constants or declared == "constexpr":
            return self.constants.get(path, default)
        if isinstance(declared, tuple):
            return tuple(
                self._example(item, (*path, index), None, device) for index, item in enumerate(declared)
            )
        if declared.startswith("tensordesc<"):
            from ..tools.tensor_descriptor import TensorDescriptor

            element, _, extents = declared.removeprefix("tensordesc<").partition("[")
            block_shape = [int(extent) for extent in extents.partition("]")[0].split(",")]
            base = MockTensor(parse_type(element), [16 * extent for extent in block_shape], device)
            return TensorDescriptor.from_tensor(base, block_shape)
        if declared.startswith("*"):
            return MockTensor(parse_type(declared.lstrip("*k")), device=device)
        if parse_type(declared).is_floating():
            return 0.5
        if parse_type(declared).is_bool():
            return True
        return 48 if self.attrs.get(path) else 7


def _replace_tail(first: int, tail: tuple[Any, ...], args: tuple[Any, ...]) -> tuple[Any, ...]:
    return args[:first] + tail if first <= len(args) <= first + len(tail) else args


def _interleave(fixed: list[tuple[int, Any]], others: int, args: tuple[Any, ...]) -> tuple[Any, ...]:
    values = list(args)
    for index, value in fixed:
        if index <= len(values):
            values[index : index + (len(args) != others)] = [value]
    return tuple(values)
