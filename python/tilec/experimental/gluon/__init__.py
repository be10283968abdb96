"""Gluon: kernels that state their layouts, and manage shared memory and asynchrony themselves."""

from ...language.core import _aggregate as aggregate
from ...language.core import must_use_result
from ...runtime.jit import constexpr_function
from . import language, nvidia
from ._runtime import GluonJITFunction, jit

__all__ = [
    "GluonJITFunction",
    "aggregate",
    "constexpr_function",
    "jit",
    "language",
    "must_use_result",
    "nvidia",
]
