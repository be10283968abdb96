"""Block pointers and tensor descriptors: records of scalars, whose accesses are the IR's block ops."""

from . import core, ir

_NAN = float("nan")


def _sequence(values):
    return values if isinstance(values, tuple) else [values]


def _scalars(name, values, rank, dtype):
    """One run-time integer of `dtype` for each axis."""
    scalars = [core.to_tensor(value) for value in _sequence(values)]
    assert len(scalars) == rank, (
        f"'{name}' must have {rank} entries, one for each axis, but has {len(scalars)}"
    )
    for scalar in scalars:
        assert scalar.numel == 1 and scalar.dtype.is_int(), (
            f"'{name}' must hold scalar integers, not {scalar}"
        )
    return [scalar.item().to(dtype) for scalar in scalars]


def _check_base(base):
    is_pointer = isinstance(base, core.tensor) and base.type.is_ptr()
    assert is_pointer, f"'base' must be one pointer, but is {base}"


def _pads_with_nan(padding_option, dtype):
    assert padding_option in (None, "", "zero", "nan"), (
        f"the padding must be 'zero' or 'nan', not {padding_option!r}"
    )
    assert padding_option != "nan" or dtype.is_floating(), f"a block of {dtype} cannot be padded with 'nan'"
    return padding_option == "nan"


def _check_block(value, block_shape):
    shape = core.to_tensor(value).shape
    assert shape in ((), block_shape), f"the value has shape {shape}, but the block has {block_shape}"


class _BlockPointer:
    base: object
    shape: tuple
    strides: tuple
    offsets: tuple
    block_shape: tuple

    @property
    def type(self):
        block = core.block_type(self.base.dtype.element_ty, self.block_shape)
        return core.pointer_type(block, const=self.base.dtype.const)

    @property
    def dtype(self):
        return self.type

    def advance(self, offsets):
        steps = _scalars("offsets", offsets, len(self.offsets), core.int64)
        moved = [self.offsets[axis] + steps[axis] for axis in range(len(steps))]
        return _BlockPointer(self.base, self.shape, self.strides, moved, self.block_shape)

    def store(self, *arguments, **keywords):
        core.store(self, *arguments, **keywords)

    def _access(self, action, value, mask, boundary_check, *options):
        assert mask is None, "a block pointer takes 'boundary_check', not 'mask' or 'other'"
        checked = () if boundary_check is None else boundary_check
        geometry = (self.base, self.shape, self.strides, self.offsets, self.block_shape)
        return ir.block_access(action, *geometry, value, checked, False, *options)

    def _load(self, mask, other, boundary_check, padding_option, *options):
        padding = _NAN if _pads_with_nan(padding_option, self.base.dtype.element_ty) else 0
        return self._access("load", padding, other if mask is None else mask, boundary_check, *options)

    def _store(self, value, mask, boundary_check, *options):
        _check_block(value, self.block_shape)
        self._access("store", value, mask, boundary_check, *options)


def make_block_ptr(base, shape, strides, offsets, block_shape, order):
    _check_base(base)
    block_shape = core.block_type(base.dtype.element_ty, block_shape).shape
    rank = len(block_shape)
    assert len(_sequence(order)) == rank and all([axis in _sequence(order) for axis in range(rank)]), (
        f"'order' must be a permutation of the {rank} axes, but is {order}"
    )
    shape = _scalars("shape", shape, rank, core.int64)
    strides = _scalars("strides", strides, rank, core.int64)
    return _BlockPointer(base, shape, strides, _scalars("offsets", offsets, rank, core.int64), block_shape)


def advance(base, offsets):
    assert isinstance(base, _BlockPointer), f"'base' must be a block pointer, but is {base}"
    return base.advance(offsets)


class tensor_descriptor:
    base: object
    shape: tuple
    strides: tuple
    block_shape: tuple
    pads_with_nan: object

    @property
    def dtype(self):
        return self.base.dtype.element_ty

    @property
    def block_type(self):
        return core.block_type(self.dtype, self.block_shape)

    @property
    def type(self):
        return _DescriptorType(self.block_type)

    def _padding(self):
        return core.where(self.pads_with_nan, _NAN, 0.0) if self.dtype.is_floating() else 0

    def _access(self, action, offsets, value):
        rank = len(self.block_shape)
        _check_block(value, self.block_shape)
        geometry = (self.base, self.shape, self.strides, _scalars("offsets", offsets, rank, core.int64))
        return ir.block_access(action, *geometry, self.block_shape, value, tuple(range(rank)), True)

    def _update(self, action, offsets, value, dtypes):
        assert self.dtype.name in dtypes, f"a descriptor of {self.dtype} has no atomic_{action}"
        self._access(action, offsets, value)

    def load(self, offsets):
        return self._access("load", offsets, self._padding())

    def store(self, offsets, value):
        self._access("store", offsets, value)

    def atomic_add(self, offsets, value):
        self._update("add", offsets, value, (*_WORDS, "fp16", "bf16", "fp32"))

    def atomic_min(self, offsets, value):
        self._update("min", offsets, value, (*_WORDS, "fp16", "bf16"))

    def atomic_max(self, offsets, value):
        self._update("max", offsets, value, (*_WORDS, "fp16", "bf16"))

    def atomic_and(self, offsets, value):
        self._update("and", offsets, value, _WORDS)

    def atomic_or(self, offsets, value):
        self._update("or", offsets, value, _WORDS)

    def atomic_xor(self, offsets, value):
        self._update("xor", offsets, value, _WORDS)

    def _rows(self, x_offsets, y_offset):
        """The pointers and the mask of one block from each of some rows."""
        assert len(self.block_shape) == 2 and self.block_shape[0] == 1, (
            f"the descriptor's block must be one row, but has shape {self.block_shape}"
        )
        assert len(x_offsets.shape) == 1, f"the rows must have one axis, but are {x_offsets}"
        rows = x_offsets[:, None]
        columns = (y_offset + core.arange(0, self.block_shape[1]))[None, :]
        mask = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        return self.base + rows * self.strides[0] + columns * self.strides[1], mask

    def gather(self, x_offsets, y_offset):
        return core.load(*self._rows(x_offsets, y_offset), self._padding())

    def scatter(self, value, x_offsets, y_offset):
        pointers, mask = self._rows(x_offsets, y_offset)
        core.store(pointers, value, mask)


_WORDS = ("int32", "uint32", "int64", "uint64")


class _DescriptorType:
    block_type: object


def make_tensor_descriptor(base, shape, strides, block_shape, padding_option="zero"):
    _check_base(base)
    dtype, rank = base.dtype.element_ty, len(shape)
    assert 1 <= rank <= 5, f"a descriptor has 1 to 5 axes, not {rank}"
    assert len(block_shape) == rank, f"'block_shape' must have {rank} entries, but has {len(block_shape)}"
    block_shape = core.block_type(dtype, block_shape).shape
    row_bytes = block_shape[-1] * dtype.primitive_bitwidth // 8
    assert row_bytes >= 16, (
        f"Descriptor block shape must have at least 16 bytes in a row, but has {row_bytes}"
    )
    assert isinstance(strides[-1], core.tensor) or strides[-1] == 1, (
        f"the last stride must be 1, not {strides[-1]}"
    )
    shape, strides = (
        _scalars("shape", shape, rank, core.int32),
        _scalars("strides", strides, rank, core.int64),
    )
    return tensor_descriptor(
        base, shape, strides, block_shape, core.to_tensor(_pads_with_nan(padding_option, dtype))
    )


def load_tensor_descriptor(desc, offsets):
    return desc.load(offsets)


def store_tensor_descriptor(desc, offsets, value):
    desc.store(offsets, value)
