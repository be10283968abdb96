"""The kinds of device that kernels run on, as Triton lists them."""

from typing import NamedTuple

from .compiler import BaseBackend
from .driver import CpuDriver, CudaDriver, DriverBase


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[DriverBase]


backends = {"nvidia": Backend(BaseBackend, CudaDriver), "cpu": Backend(BaseBackend, CpuDriver)}
