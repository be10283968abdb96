"""`gl.nvidia.ampere` and `gl.nvidia.hopper`: products on tensor cores.

What their instructions cannot do (float64, float32 at full precision), or cannot do here (on a CPU), is a
plain `dot`.
"""

from . import core, gluon, gluon_ir, ir
from .gluon_layouts import CoalescedLayout, NVMMADistributedLayout, NVMMASharedLayout, SharedLinearLayout

fence_async_shared = gluon_ir.fence_async_shared


def _check_product(a, b, acc, version):
    layout = gluon._layout_of(acc)
    assert isinstance(layout, NVMMADistributedLayout) and layout.version[0] == version, (
        f"'acc' must be in an NVMMADistributedLayout of version {version}, but is in {layout}"
    )
    assert a.shape[:-1] == acc.shape[:-1] and b.shape == (*acc.shape[:-2], a.shape[-1], acc.shape[-1]), (
        f"the shapes {a.shape} and {b.shape} do not multiply to give {acc.shape}"
    )
    assert a.dtype == b.dtype or (a.dtype.is_fp8() and b.dtype.is_fp8()), (
        f"'a' is {a.dtype}, but 'b' is {b.dtype}"
    )
    are_floats = (
        a.dtype.is_floating() and acc.dtype.is_floating() and a.dtype.is_fp64() == acc.dtype.is_fp64()
    )
    assert acc.dtype.is_int32() if a.dtype.is_int8() else are_floats, (
        f"products of {a.dtype} cannot be summed in {acc.dtype}"
    )


def _has_instruction(a, precision):
    is_exact = a.dtype.is_fp64() or (a.dtype.is_fp32() and precision not in (None, "tf32"))
    return not is_exact and a.shape[-1] * a.dtype.primitive_bitwidth >= 256


def _summed(acc):
    """The instructions sum in 32 bits."""
    return acc.to(core.float32) if acc.dtype.primitive_bitwidth < 32 else acc


def mma_v2(a, b, acc, input_precision=None):
    _check_product(a, b, acc, 2)
    gluon._check_operand(a, 0, acc)
    gluon._check_operand(b, 1, acc)
    k_width = a.type.layout.k_width
    assert k_width == b.type.layout.k_width, "'a' and 'b' must have one k_width"
    is_whole = acc.shape[-2] >= 16 and acc.shape[-1] >= 8 and k_width * a.dtype.primitive_bitwidth >= 32
    if ir.is_gpu() and _has_instruction(a, input_precision) and is_whole and a.shape[-1] >= 8 * k_width:
        return gluon_ir.warp_dot(a, b, _summed(acc)).to(acc.dtype)
    return core.dot(a, b, _summed(acc), input_precision).to(acc.dtype)


# A running product is a tensor like any other; src/front/gluon/resolve.c refuses a use that comes too soon.
warpgroup_mma_accumulator = core.tensor
warpgroup_mma_init = core.to_tensor


def _is_shared(x):
    return isinstance(x, gluon.shared_memory_descriptor)


def _check_shared_operand(x):
    assert _is_shared(x) and isinstance(x.layout, (NVMMASharedLayout, SharedLinearLayout)), (
        "'b' must be shared, and a shared operand must be in an NVMMASharedLayout or a SharedLinearLayout"
    )


def _check_warpgroup_product(a, b, acc, max_num_imprecise_acc):
    _check_shared_operand(b)
    _check_product(a, b, acc, 3)
    assert len(acc.shape) == 2 and acc.shape[0] % 64 == 0 and acc.shape[1] % 8 == 0, (
        f"'acc' must have a multiple of 64 rows and of 8 columns, but has shape {acc.shape}"
    )
    assert gluon.num_warps() % 4 == 0, f"a warpgroup has 4 warps, but this code runs on {gluon.num_warps()}"
    assert not a.dtype.is_fp8() or (max_num_imprecise_acc or 0) <= a.shape[1], (
        "max_num_imprecise_acc may not exceed K"
    )
    if _is_shared(a):
        _check_shared_operand(a)
    else:
        layout, k_width = a.type.layout, 32 // a.dtype.primitive_bitwidth
        assert getattr(layout, "operand_index", None) == 0 and layout.k_width == k_width, (
            f"'a' must be shared, or operand 0 with a k_width of {k_width}, but is in {layout}"
        )


def warpgroup_mma(a, b, acc, *, use_acc=True, precision=None, max_num_imprecise_acc=None, is_async=False):
    _check_warpgroup_product(a, b, acc, max_num_imprecise_acc)
    if _has_instruction(a, precision):
        total = gluon_ir.warpgroup_dot(a.handle if _is_shared(a) else a, b.handle, _summed(acc), use_acc)
        if not is_async or total.dtype != acc.dtype:
            total = gluon_ir.wait("products", 0, (total, a, b))[0].to(acc.dtype)
    else:
        acc = gluon_ir.wait("products", 0, acc)
        a, b = [x.load(CoalescedLayout()) if _is_shared(x) else x for x in (a, b)]
        total = core.dot(a, b, core.where(use_acc, _summed(acc), 0), precision).to(acc.dtype)
    return total


def warpgroup_mma_wait(num_outstanding=0, deps=None):
    assert deps is not None, (
        "warpgroup_mma_wait needs 'deps': the products, and what else must last until then"
    )
    results = gluon_ir.wait("products", num_outstanding, deps)
    return results[0] if len(results) == 1 else results
