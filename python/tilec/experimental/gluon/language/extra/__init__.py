"""Functions beyond the language itself."""

from . import libdevice as libdevice
