"""`gl.nvidia.ampere.async_copy`: cp.async."""

from . import core, gluon_ir

mbarrier_arrive = gluon_ir.mbarrier_arrive


def async_copy_global_to_shared(
    smem, pointer, mask=None, cache_modifier="", eviction_policy="", volatile=False
):
    assert isinstance(pointer, core.tensor) and pointer.dtype.is_ptr(), (
        "'pointer' must be a tensor of pointers"
    )
    assert pointer.dtype.element_ty == smem.dtype, (
        f"{pointer.dtype} cannot be copied to memory of {smem.dtype}"
    )
    gluon_ir.copy(smem._one_buffer(), pointer, mask, cache_modifier, eviction_policy)


async_load = async_copy_global_to_shared  # its later name


def commit_group():
    gluon_ir.commit("copies")


def wait_group(num_outstanding=0):
    gluon_ir.wait("copies", num_outstanding)
