"""Helpers for the host side of a kernel."""

from .._lazy import lazy_submodules

__getattr__ = lazy_submodules(__name__, "ragged_tma", "tensor_descriptor")
