"""The little that the operations need of NumPy and PyTorch, in one spelling."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..errors import ArgumentError
from ..language._types import from_foreign_dtype

Array = Any


def library_of(array: Array) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else sys.modules["numpy"]


def is_on_gpu(array: Array) -> bool:
    return getattr(array, "is_cuda", False)


def new(like: Array, shape: Sequence[int], dtype: str | None = None, *, zeroed: bool = False) -> Array:
    """An array of the same library and device, and unless `dtype` names one, the same type."""
    library = library_of(like)
    where = {"device": like.device} if library.__name__ == "torch" else {}
    make = library.zeros if zeroed else library.empty
    return make(tuple(shape), dtype=getattr(library, dtype) if dtype else like.dtype, **where)


def contiguous(array: Array) -> Array:
    return array.contiguous() if hasattr(array, "contiguous") else library_of(array).ascontiguousarray(array)


def overlap(a: Array, b: Array) -> bool:
    """Whether they may share memory. Tensors are taken to if their storage is one."""
    if library_of(a).__name__ == "numpy":
        return bool(library_of(a).may_share_memory(a, b))
    return bool(a.numel() > 0 and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())


def require(condition: object, message: str) -> None:
    if not condition:
        raise ArgumentError(message)


def check_array(name: str, array: Array, rank: int, kind: str = "", beside: Array = None) -> None:
    """`kind` is "floating-point", "integer" or empty for any. `beside` must be of its library and device."""
    classes = [
        getattr(sys.modules.get(module), class_name, ())
        for module, class_name in [("numpy", "ndarray"), ("torch", "Tensor")]
    ]
    require(isinstance(array, tuple(classes)), f"{name} must be a NumPy array or a PyTorch tensor")
    require(array.ndim == rank, f"{name} must have {rank} axes, but its shape is {tuple(array.shape)}")
    if kind:
        element = from_foreign_dtype(array.dtype)
        fits = element and (
            element.is_int() and not element.is_bool()
            if kind == "integer"
            else element.is_standard_floating()
        )
        require(fits, f"{name} must hold {kind} numbers, but holds {array.dtype}")
    if beside is not None:
        is_beside = library_of(array) is library_of(beside) and getattr(array, "device", None) == getattr(
            beside, "device", None
        )
        require(
            is_beside, f"{name} must be of the same library and on the same device as the other arguments"
        )


@contextlib.contextmanager
def checked_meanwhile(check: Callable[..., None], *arrays: Array) -> Iterator[None]:
    """Gives `check` each array's values as a list, which is empty for None.

    On a GPU that happens after the body has launched its kernels, so that the GPU does not wait for the host;
    and not at all while a graph is captured. So those kernels must stay in bounds whatever the values are.
    """

    def check_values(sources: Sequence[Array]) -> None:
        check(*([] if source is None else source.tolist() for source in sources))

    if not is_on_gpu(arrays[0]):
        check_values(arrays)
        yield
        return
    cuda = sys.modules["torch"].cuda
    if cuda.is_current_stream_capturing():
        yield
        return
    copies = [None if array is None else array.to("cpu", non_blocking=True) for array in arrays]
    copied = cuda.current_stream(arrays[0].device).record_event()
    yield
    copied.synchronize()
    check_values(copies)


def needs_gradient(*arrays: Array) -> bool:
    return any(getattr(array, "requires_grad", False) for array in arrays)


def differentiable(
    forward: Callable[..., Array], backward: Callable[..., Sequence[Array]], *inputs: Array
) -> Array:
    """`forward(*inputs)`. For autograd, `backward(gradient, output, *inputs)` gives each input's gradient."""
    if needs_gradient(*inputs):
        return _autograd_function().apply(forward, backward, *inputs)
    return forward(*inputs)


@functools.cache
def _autograd_function() -> Any:
    import torch

    def forward(context: Any, compute: Callable[..., Array], differentiate: object, *inputs: Array) -> Array:
        output = compute(*inputs)
        context.differentiate = differentiate
        context.save_for_backward(output, *inputs)
        return output

    def backward(context: Any, gradient: Array) -> tuple[Array, ...]:
        return None, None, *context.differentiate(gradient.contiguous(), *context.saved_tensors)

    backward = torch.autograd.function.once_differentiable(backward)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("TilecOperation", (torch.autograd.Function,), methods)
