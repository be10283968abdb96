"""Asynchronous copies from global to shared memory."""

from ......language._names import offer_builtins

__getattr__, __dir__ = offer_builtins(
    globals(), "triton.experimental.gluon.language.nvidia.ampere.async_copy"
)
