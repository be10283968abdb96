"""`triton.language.target_info`."""

from . import ir


class _Target:
    backend: str
    arch: int
    warp_size: int


@constexpr_function
def current_target():
    return _Target("cuda", ir.gpu_capability(), 32) if ir.is_gpu() else _Target("cpu", 0, 1)


@constexpr_function
def is_cuda():
    return ir.is_gpu()


@constexpr_function
def cuda_capability_geq(major, minor=0):
    return ir.is_gpu() and ir.gpu_capability() >= major * 10 + minor


@constexpr_function
def is_hip():
    return False


is_hip_cdna3 = is_hip
is_hip_cdna4 = is_hip
