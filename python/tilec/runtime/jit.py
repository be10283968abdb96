"""`@triton.jit`, and what it makes of a function."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from .. import _core
from .._torch.mlir import native_specialize_impl as native_specialize_impl
from ..errors import ArgumentError
from ..language._types import SPELLINGS, dtype, from_foreign_dtype, unwrap
from ._hooks import launch_enter_hook, launch_exit_hook
from ._source import SourceFunction
from ._tensors import MockTensor as MockTensor
from ._tensors import TensorWrapper as TensorWrapper
from ._tensors import reinterpret as reinterpret

if TYPE_CHECKING:
    import inspect

T = TypeVar("T")
JITCallable = SourceFunction

# Each spelling of an element type, to the one that signatures use.
type_canonicalisation_dict = {name: kind.mangle() for name, kind in SPELLINGS.items()}

# The flags of a tilec_parameter.
_CONSTANT, _NO_SPECIALIZE, _NO_ALIGNMENT, _READ_ONLY = 1, 2, 4, 8


class KernelInterface(Generic[T]):
    """Anything that can be launched as `kernel[grid](...)`. A subclass defines `run`."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define run")

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles for these arguments without launching. A PyTorch dtype may stand for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def _through_run(self, grid: Any) -> Callable[..., Any]:
        return partial(self.run, grid=grid, warmup=False)

    __getitem__ = _through_run


class KernelParam:
    """One parameter of a kernel. `annotation` is spelt as in a signature if it names a type."""

    def __init__(
        self,
        num: int,
        param: inspect.Parameter,
        do_not_specialize: bool,
        do_not_specialize_on_alignment: bool,
    ) -> None:
        self.num, self.name, self.default = num, param.name, param.default
        self.has_default = param.default is not param.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = "" if param.annotation is param.empty else _spell_annotation(param.annotation)
        self.is_constexpr = "constexpr" in self.annotation
        self.is_const = not self.is_constexpr and ("const" in self.annotation or self.annotation[:2] == "*k")
        self.annotation_type = self.annotation if self.annotation.lstrip("*k") in SPELLINGS else ""

    def _declaration(self) -> tuple[str, int, int]:
        """The fields of its tilec_parameter."""
        flags = self.is_constexpr * _CONSTANT | self.is_const * _READ_ONLY
        flags |= self.do_not_specialize * _NO_SPECIALIZE | self.do_not_specialize_on_alignment * _NO_ALIGNMENT
        name = SPELLINGS.get(self.annotation, SPELLINGS["void"]).name
        return self.name, flags, _core.DTYPE_NAMES.index(name) if name in _core.DTYPE_NAMES else 0


def _spell_annotation(annotation: object) -> str:
    if isinstance(annotation, dtype):
        return annotation.mangle()
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation).strip("'\" ")
    if text.startswith("const "):
        return "*k" + _spell_annotation(text.removeprefix("const ")).lstrip("*")
    if text.startswith("*") or text.endswith("*"):
        return "*" + _spell_annotation(text.strip("*"))
    return type_canonicalisation_dict.get(text.rpartition(".")[2].removesuffix("_t"), text)


class JITFunction(_core.Launchable, SourceFunction, KernelInterface[T]):
    """A function in the kernel language. Launch it as `kernel[grid](...)`, or call it from another."""

    _enter_hooks, _exit_hooks = launch_enter_hook, launch_exit_hook

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(fn)
        self.module, self.version, self.debug, self.noinline = fn.__module__, version, debug, noinline
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self._repr, self.launch_metadata = repr, launch_metadata
        self.pre_run_hooks: list[Callable[..., object]] = []
        self.used_global_vals: dict[Any, Any] = {}

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if warmup:
            return self._kernel.compile(*args, **kwargs)
        if launch_enter_hook or launch_exit_hook:
            return self._kernel.compile(*args, **kwargs)._launch_with_hooks(grid, args, kwargs)
        return self._kernel.bind(grid)(*args, **kwargs)

    _own_run = run

    def preload(self, specialization_data: str) -> Any:
        """Compiles the variant that a hook was once told of, ahead of its first launch."""
        from ._preload import keywords_of

        return self._kernel.compile(**keywords_of(self, specialization_data))

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Has `hook` called with the arguments of each launch."""
        self.pre_run_hooks.append(hook)

    def is_gluon(self) -> bool:
        return False

    def repr(self, specialization: object) -> str:
        return self._repr(specialization) if self._repr else f"{self.module}.{self.__qualname__}"

    @cached_property
    def params(self) -> list[KernelParam]:
        def is_in(listed: list[int | str], num: int, name: str) -> bool:
            return num in listed or name in listed

        return [
            KernelParam(
                num,
                entry,
                is_in(self.do_not_specialize, num, entry.name),
                is_in(self.do_not_specialize_on_alignment, num, entry.name),
            )
            for num, entry in enumerate(self.signature.parameters.values())
            if entry.kind is not entry.VAR_KEYWORD
        ]

    @cached_property
    def arg_names(self) -> list[str]:
        return [param.name for param in self.params]

    @property
    def constexprs(self) -> list[int]:
        return [param.num for param in self.params if param.is_constexpr]

    @property
    def device_caches(self) -> _DeviceCaches:
        return _DeviceCaches(self)

    @cached_property
    def _kernel(self) -> _core.Kernel:
        entries = self.signature.parameters.values()
        if any(entry.kind is entry.VAR_POSITIONAL for entry in entries):
            raise ArgumentError(
                f"{self.__name__} cannot be launched, as it takes *args: pass one tuple instead"
            )
        options: dict[str, object] = {"debug": True} if self.debug else {}
        if os.environ.get("TRITON_DEFAULT_FP_FUSION") == "0":
            options["enable_fp_fusion"] = False
        defaults = {name: value for name, value in options.items() if name not in self.arg_names}
        parameters = tuple(param._declaration() for param in self.params)
        takes_keywords = len(parameters) < len(entries)
        return _core.Kernel(
            self, self.__name__, parameters, defaults | self._defaults(), takes_keywords, self.is_gluon()
        )

    def _forget_variants(self) -> None:
        vars(self).pop("_kernel", None)
        self.hash = None

    def _renew(self, stale: _core.Kernel) -> _core.Kernel:
        """The kernel to launch, now that a global which `stale` was compiled with has been assigned."""
        if stale is self._kernel:
            if all(_is_same_constant(scope.get(name), old) for scope, name, old in stale.watched):
                stale.watched[:] = [(scope, name, scope[name]) for scope, name, _ in stale.watched]
            else:
                self._forget_variants()
        return self._kernel

    def _unsafe_update_src(self, text: str) -> None:
        super()._unsafe_update_src(text)
        self._forget_variants()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_kernel"}

    def __copy__(self) -> JITFunction[T]:
        """The copy has no variants yet."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._forget_variants()
        return twin

    def __deepcopy__(self, memo: object) -> JITFunction[T]:
        return self  # as for any function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            f"Cannot call @triton.jit'd outside of the scope of a kernel: launch it as {self.__name__}[grid](...)"
        )

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


def _is_same_constant(new: object, old: object) -> bool:
    new, old = unwrap(new), unwrap(old)
    return new is old is not None or (isinstance(old, (int, float, str, dtype)) and repr(new) == repr(old))


class _Variants(dict[int, Any]):
    def __init__(self, function: JITFunction[Any]) -> None:
        super().__init__(function._kernel.compiled)
        self.function = function

    def clear(self) -> None:
        super().clear()
        self.function._forget_variants()


class _DeviceCaches:
    """Triton's view of a kernel's variants: `device_caches[device][0]` holds them, and `clear` drops them."""

    def __init__(self, function: JITFunction[Any]) -> None:
        self.function = function

    def __getitem__(self, device: object) -> tuple[dict[int, Any]]:
        return (_Variants(self.function),)

    def values(self) -> list[tuple[dict[int, Any]]]:
        return [self[0]]

    def clear(self) -> None:
        self.function._forget_variants()


@overload
def jit(fn: T) -> JITFunction[T]: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[T], JITFunction[T]]: ...
def jit(fn: Any = None, **options: Any) -> Any:
    """Marks a function as written in the kernel language. The options are those of `JITFunction`."""
    return partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)


class ConstexprFunction(SourceFunction):
    """A Python function that kernels may call on constants."""

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, _semantic: object = None, **kwargs: Any) -> Any:
        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    return ConstexprFunction(fn)


def mangle_type(argument: Any, specialize: bool = False) -> Any:
    """The type that a launch would give to `argument`, spelt as in a signature."""
    if isinstance(argument, tuple):
        return tuple(map(mangle_type, argument))
    if isinstance(argument, (bool, float)):
        return type_canonicalisation_dict[type(argument).__name__]
    if isinstance(argument, int):
        return "i32" if -(2**31) <= argument < 2**31 else "i64" if argument < 2**63 else "u64"
    if hasattr(argument, "block_shape"):
        return f"tensordesc<{mangle_type(argument.base)[1:]}{list(argument.block_shape)}>"
    element_type = from_foreign_dtype(argument.dtype) if hasattr(argument, "dtype") else None
    return f"*{element_type.mangle()}" if element_type else "constexpr"
