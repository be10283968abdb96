"""The functions of NVIDIA's libdevice, on every back end."""

from .._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.language.extra.libdevice")
