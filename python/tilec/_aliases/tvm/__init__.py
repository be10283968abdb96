"""TVM's TensorIR API, provided by tilec: `tvm.x.y` is the module `tilec.tvm.x.y`."""

from tilec._install import alias_package as _alias_package

__version__ = "0.26.0"
__getattr__ = _alias_package("tvm", "tilec.tvm")
