"""Philox random numbers. All of it is also in `tl` itself."""

from ._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.language.random")
