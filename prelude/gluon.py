"""`triton.experimental.gluon.language`: what it adds to Triton's language, or spells differently."""

from . import core, dots, gluon_ir
from .gluon_layouts import AutoLayout, BlockedLayout, DotOperandLayout, NVMMASharedLayout

to_linear_layout = gluon_ir.to_linear_layout
distributed_type = gluon_ir.distributed_type
set_auto_layout = gluon_ir.set_auto_layout
warp_specialize = gluon_ir.warp_specialize
num_warps = gluon_ir.num_warps
num_ctas = gluon_ir.num_ctas
thread_barrier = core.debug_barrier


def barrier(*, cluster=False):
    core.debug_barrier()


# ---- Tensors ----


def _placed(x, layout):
    return gluon_ir.place(x, AutoLayout() if layout is None else layout)


def _layout_of(x):
    """None for a scalar."""
    return getattr(x.type, "layout", None)


def arange(start, end, layout=None):
    return _placed(core.arange(start, end), layout)


def full(shape, value, dtype, layout=None):
    return _placed(core.full(shape, value, dtype), layout)


def zeros(shape, dtype, layout=None):
    return full(shape, 0, dtype, layout)


def full_like(input, value, shape=None, dtype=None, layout=None):
    shape = input.shape if shape is None else shape
    return full(
        shape, value, input.dtype if dtype is None else dtype, _layout_of(input) if layout is None else layout
    )


def zeros_like(input, shape=None, dtype=None, layout=None):
    return full_like(input, 0, shape, dtype, layout)


def convert_layout(value, layout, assert_trivial=False):
    converted = gluon_ir.convert_layout(value, layout)
    assert not assert_trivial or gluon_ir.are_alike(value.type.layout, layout, value.shape), (
        f"the conversion from {value.type.layout} to {layout} is not trivial: elements would change thread"
    )
    return converted


def histogram(input, num_bins, mask=None, layout=None):
    assert layout is not None, "histogram needs a destination layout"
    return gluon_ir.convert_layout(core.histogram(input, num_bins, mask), layout)


def cat(input, other, can_reorder=True, layout=None):
    """In order, whatever `can_reorder` says."""
    assert layout is not None, "cat needs a destination layout"
    assert len(input.shape) == 1, f"cat takes tensors of one dimension, but these have shape {input.shape}"
    return gluon_ir.convert_layout(core.cat(input, gluon_ir.convert_layout(other, input.type.layout)), layout)


def fp4_to_fp(src, elem_type, axis):
    rank = len(src.shape)
    assert elem_type.is_fp16() or elem_type.is_bf16(), (
        f"the result must be float16 or bfloat16, not {elem_type}"
    )
    assert src.dtype.is_int() and src.dtype.primitive_bitwidth == 8, (
        f"fp4 comes packed in bytes, not in {src.dtype}"
    )
    assert 0 <= axis < rank, f"axis {axis} is out of range for a tensor of rank {rank}"
    packed = src.to(core.uint8)
    pairs = core.join(dots._decode_e2m1(packed & 15), dots._decode_e2m1(packed >> 4)).to(elem_type)
    pairs = core.permute(pairs, [*range(axis + 1), rank, *range(axis + 1, rank)])
    unpacked = core.reshape(pairs, [*src.shape[:axis], 2 * src.shape[axis], *src.shape[axis + 1 :]])
    layout = gluon_ir.unpacked_layout(src.type.layout, src.shape, axis)
    return unpacked if layout == unpacked.type.layout else gluon_ir.place(unpacked, layout)


def _check_operand(x, index, acc):
    layout = _layout_of(x)
    assert (
        isinstance(layout, DotOperandLayout)
        and layout.operand_index == index
        and layout.parent == acc.type.layout
    ), f"'{'ab'[index]}' must be in DotOperandLayout({index}, the layout of 'acc'), but is in {layout}"


def dot_fma(a, b, acc):
    assert isinstance(_layout_of(acc), BlockedLayout), (
        f"'acc' must be in a BlockedLayout, but is in {_layout_of(acc)}"
    )
    _check_operand(a, 0, acc)
    _check_operand(b, 1, acc)
    return core.dot(a.to(acc.dtype), b.to(acc.dtype), acc, "ieee")


# ---- Shared memory ----


class shared_memory_descriptor_type:
    element_ty: object
    shape: list
    layout: object
    alloc_shape: list


class shared_memory_descriptor:
    """The layout is fitted to `alloc_shape`, of which a slice is a part."""

    handle: object
    layout: object
    alloc_shape: list

    @property
    def dtype(self):
        return self.handle.dtype

    @property
    def shape(self):
        return self.handle.shape

    @property
    def rank(self):
        return len(self.shape)

    @property
    def numel(self):
        return self.handle.numel

    @property
    def type(self):
        return shared_memory_descriptor_type(self.dtype, self.shape, self.layout, self.alloc_shape)

    def _one_buffer(self):
        assert self.layout.rank == self.rank, (
            f"this memory holds {self.shape[0]} buffers; choose one with index()"
        )
        return self.handle

    def _check_elements(self, values):
        assert isinstance(values, core.tensor), (
            f"only a tensor can be written to shared memory, not {values!r}"
        )
        assert values.dtype == self.dtype, (
            f"the source dtype {values.dtype} is not the destination dtype {self.dtype}"
        )

    def _check_indices(self, indices, axis):
        assert (
            isinstance(indices, core.tensor) and indices.dtype.is_int() and len(indices.shape) == self.rank
        ), f"the indices must be a tensor of integers with {self.rank} dimensions"
        assert isinstance(axis, int) and 0 <= axis < self.rank, (
            f"axis {axis} is out of range for rank {self.rank}"
        )
        for other in range(self.rank):
            assert other == axis or indices.shape[other] <= self.shape[other], (
                f"indices of shape {indices.shape} reach outside memory of shape {self.shape}"
            )

    def load(self, layout):
        return gluon_ir.read(self._one_buffer(), layout)

    def store(self, value):
        self._check_elements(value)
        assert value.shape == self.shape, (
            f"the source shape {value.shape} is not the destination shape {self.shape}"
        )
        gluon_ir.write(self._one_buffer(), value)

    def gather(self, indices, axis):
        self._check_indices(indices, axis)
        return gluon_ir.access_at(self._one_buffer(), indices, axis)

    def scatter(self, values, indices, axis):
        self._check_elements(values)
        self._check_indices(indices, axis)
        assert values.shape == indices.shape and values.type.layout == indices.type.layout, (
            "the values and the indices must have the same shape and the same layout"
        )
        gluon_ir.access_at(self._one_buffer(), indices, axis, values)

    def index(self, index):
        assert self.layout.rank < self.rank, (
            f"index() needs a layout of rank {self.rank - 1}, but this is {self.layout}"
        )
        return shared_memory_descriptor(gluon_ir.index(self.handle, index), self.layout, self.shape[1:])

    def slice(self, start, length, dim=0):
        window = gluon_ir.slice(self.handle, self.layout, start, length, dim)
        return shared_memory_descriptor(window, self.layout, self.alloc_shape)

    def permute(self, order):
        handle = self._one_buffer()
        layout = gluon_ir.permuted_layout(self.layout, self.alloc_shape, order)
        return shared_memory_descriptor(
            gluon_ir.permute(handle, order), layout, [self.alloc_shape[i] for i in order]
        )

    def reshape(self, shape):
        count = core.block_type(self.dtype, shape).numel
        assert count == self._one_buffer().numel, (
            f"the shapes {self.shape} and {shape} differ in total elements"
        )
        assert self.shape == self.alloc_shape, "a slice cannot be reshaped"
        layout = gluon_ir.reshaped_layout(self.layout, self.shape, shape)
        return shared_memory_descriptor(gluon_ir.reshape(self.handle, shape), layout, shape)

    def _reinterpret(self, dtype, shape, layout):
        return shared_memory_descriptor(gluon_ir.view(self.handle, dtype, shape, layout), layout, shape)

    def _keep_alive(self):
        gluon_ir.keep(self.handle)


def allocate_shared_memory(element_ty, shape, layout, value=None):
    handle = gluon_ir.allocate(element_ty, shape, layout)
    memory = shared_memory_descriptor(handle, layout, handle.shape)
    if value is not None:
        memory.store(value)
        if isinstance(layout, NVMMASharedLayout):
            gluon_ir.fence_async_shared()  # as in Triton, memory that starts full is ready for TMA
    return memory


@constexpr_function
def bank_conflicts(distr_ty, shared_ty):
    assert isinstance(distr_ty, core.block_type) and isinstance(shared_ty, shared_memory_descriptor_type), (
        "bank_conflicts takes a distributed_type and a shared_memory_descriptor_type"
    )
    assert distr_ty.shape == shared_ty.shape and distr_ty.element_ty == shared_ty.element_ty, (
        "the two types must have one shape and one type of element"
    )
    assert shared_ty.shape == shared_ty.alloc_shape[-len(shared_ty.shape) :], "the memory must not be a slice"
    return gluon_ir.bank_conflicts(
        distr_ty.layout, shared_ty.layout, distr_ty.shape, distr_ty.element_ty.primitive_bitwidth
    )
