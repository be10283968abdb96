"""Gluon's layout classes. Their fields are in the order of `scheme_classes` in src/front/gluon/scheme.c."""

from . import gluon_ir


class _Layout:
    @property
    def rank(self):
        return gluon_ir.rank(self)

    @property
    def cga_layout(self):
        return gluon_ir.cga_layout(self)

    def draw(self, shape, element_bitwidth=None, access=None, style="text"):
        bits = getattr(self, "element_bitwidth", 32) if element_bitwidth is None else element_bitwidth
        return gluon_ir.draw(self, shape, style, bits, access)


class DistributedLayout(_Layout):
    pass


class SharedLayout(_Layout):
    pass


class AutoLayout(DistributedLayout):
    pass


class CoalescedLayout(DistributedLayout):
    pass


class BlockedLayout(DistributedLayout):
    size_per_thread: list
    threads_per_warp: list
    warps_per_cta: list
    order: list
    cga_layout: list = ()


class SliceLayout(DistributedLayout):
    dim: int
    parent: DistributedLayout


class NVMMADistributedLayout(DistributedLayout):
    version: list
    warps_per_cta: list
    instr_shape: list
    cga_layout: list = ()


class DotOperandLayout(DistributedLayout):
    operand_index: int
    parent: DistributedLayout
    k_width: int


class DistributedLinearLayout(DistributedLayout):
    reg_bases: list
    lane_bases: list
    warp_bases: list
    block_bases: list
    shape: list


class SwizzledSharedLayout(SharedLayout):
    vec: int
    per_phase: int
    max_phase: int
    order: list
    cga_layout: list = ()


class NVMMASharedLayout(SharedLayout):
    swizzle_byte_width: int
    element_bitwidth: int
    rank: int = 2
    transposed: bool = False
    fp4_padded: bool = False
    cga_layout: list = ()

    @staticmethod
    def get_default_for(block_shape, dtype, transposed=False, fp4_padded=False, cga_layout=None):
        bits, cga_layout = dtype.primitive_bitwidth, cga_layout or ()
        width = gluon_ir.widest_swizzle(block_shape, bits, transposed, fp4_padded, cga_layout)
        return NVMMASharedLayout(width, bits, len(block_shape), transposed, fp4_padded, cga_layout)


class PaddedSharedLayout(SharedLayout):
    interval_padding_pairs: list
    offset_bases: list
    block_bases: list
    shape: list

    def __init__(self, interval_padding_pairs, offset_bases, block_bases=None, shape=None, cga_layout=()):
        self.interval_padding_pairs = interval_padding_pairs
        self.offset_bases = offset_bases
        self.block_bases = cga_layout if block_bases is None else block_bases
        self.shape = shape

    @staticmethod
    def with_identity_for(interval_padding_pairs, shape, order):
        dense = gluon_ir.to_linear_layout(SwizzledSharedLayout(1, 1, 1, order), shape)
        return PaddedSharedLayout(interval_padding_pairs, dense.offset_bases, (), shape)


class SharedLinearLayout(SharedLayout):
    offset_bases: list
    block_bases: list = ()
    alignment: int = 16


@constexpr_function
def warps_per_cta(layout, shape):
    if isinstance(layout, (SliceLayout, DotOperandLayout)):
        return warps_per_cta(layout.parent, shape)
    if not isinstance(layout, DistributedLinearLayout):
        return layout.warps_per_cta
    return [1 << len([basis for basis in layout.warp_bases if basis[axis]]) for axis in range(len(shape))]
