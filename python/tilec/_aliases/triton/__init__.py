"""The Triton API, provided by tilec: `triton.x.y` is the module `tilec.x.y`."""

import tilec as _tilec
from tilec import *  # noqa: F403
from tilec._install import alias_package as _alias_package

__version__ = "3.6.0"
__all__ = list(_tilec.__all__)
__getattr__ = _alias_package("triton", "tilec", _C="_C", _utils="_torch.mlir")
