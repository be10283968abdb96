"""The device math library."""

from .....language._names import offer_builtins

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.extra.libdevice")
