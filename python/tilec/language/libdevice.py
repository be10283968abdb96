"""Triton 2.0's name for `tl.extra.libdevice`."""

from ._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.language.extra.libdevice")
