"""What only a GPU has: clocks, multiprocessor numbers and dependent launches."""

from ..._names import offer_builtins
from . import libdevice as libdevice

__getattr__, __dir__ = offer_builtins(globals(), "triton.language.extra.cuda")
