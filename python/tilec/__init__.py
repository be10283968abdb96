"""tilec: a compiler for tile kernels, with Triton's API."""

from ._install import install

__version__ = "0.1.0"
TRITON_VERSION = "3.6.0"
__all__ = ["install"]
