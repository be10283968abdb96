"""Hopper's copies. Blackwell's own are refused by name."""

from ......language._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.blackwell.tma")
