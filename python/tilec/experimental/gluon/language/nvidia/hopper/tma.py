"""Copies of whole blocks between global and shared memory."""

from ......language._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.hopper.tma")
