"""Questions about the target. Inside a kernel the compiler answers; outside, the active driver does."""

from __future__ import annotations

from ..backends.compiler import GPUTarget


def current_target() -> GPUTarget:
    from ..runtime import driver

    return driver.get_active().get_current_target()


def is_cuda() -> bool:
    return current_target().backend == "cuda"


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return is_cuda() and int(current_target().arch) >= 10 * major + minor


def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip
