"""Reductions, sorts and other functions written in the language. All of it is also in `tl` itself."""

from ._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.language.standard")


def _log2(n: int) -> int:
    return int(n).bit_length() - 1
