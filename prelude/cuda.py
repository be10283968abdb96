"""`triton.language.extra.cuda`."""

from . import core, ir


def _special_register(name, constraint, dtype):
    text = f"mov.u{dtype.primitive_bitwidth} $0, %{name};"
    return core.inline_asm_elementwise(text, constraint, [], dtype, is_pure=False, pack=1)


def globaltimer():
    return _special_register("globaltimer", "=l", core.int64)


def smid():
    return _special_register("smid", "=r", core.int32)


@constexpr_function
def num_warps():
    return ir.warp_count()


@constexpr_function
def num_threads():
    return 32 * ir.warp_count()


def _grid_dependency(action):
    """Where kernels never overlap, there is nothing to wait for or to release."""
    if ir.keeps_ptx() and ir.gpu_capability() >= 90:
        ir.assembly(f"griddepcontrol.{action}; // $0", "=r", [], [core.int32], False, 1)


def gdc_wait():
    _grid_dependency("wait")


def gdc_launch_dependents():
    _grid_dependency("launch_dependents")


def convert_custom_float8_sm80(arg, dst_ty, fp_downcast_rounding=None):
    return core.cast(arg, dst_ty, fp_downcast_rounding)


convert_custom_float8_sm70 = convert_custom_float8_sm80
