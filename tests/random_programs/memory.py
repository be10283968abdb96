"""The model's memory, which refuses a program whose result could depend on the order of lanes or programs."""

import numpy as np
from program import CAPACITY, is_float
from tiles import Tile, data_of, require, require_exact

# Who has used an element: nobody, one program (from 1), or several. How: by which kind of access.
NOBODY, SEVERAL = 0, -1
MIXED = -1
KINDS = {kind: code for code, kind in enumerate("load store add min max and or xor".split(), 1)}
COMBINE = {
    "add": np.add, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


class Memory:
    program = NOBODY  # the one that is running

    def __init__(self, contents):
        self.data = contents
        self.who, self.how = np.zeros((2, CAPACITY), np.int8)
        self.end = 1  # of what has been used
        self.added = 0  # a bound on what float atomics have added to any one element

    def use(self, places, kind):
        """Several programs may share an element if they all load it, or all apply one kind of atomic."""
        if places.size == 0:
            return
        self.end = max(self.end, int(places.max()) + 1)
        who, how, code = self.who[places], self.how[places], KINDS[kind]
        alone = (who == NOBODY) | (who == Memory.program)
        require(alone.all() or (kind != "store" and (alone | (how == code)).all()), "a race")
        self.who[places] = np.where(alone, Memory.program, SEVERAL)
        self.how[places] = np.where((who == NOBODY) | (how == code), code, MIXED)
        if kind != "load" and self.data.base is not None:
            self.data = self.data.copy()


class Fetched(Tile):
    """What an atomic gives. Only looking at it makes the order of the atomics matter."""

    def __init__(self, data, on_use):
        self.fetched, self.on_use = data, on_use

    @property
    def data(self):
        self.on_use()
        return self.fetched


class Pointer:
    def __init__(self, memory, origin, places):
        self.memory, self.origin, self.places = memory, origin, np.asarray(places, np.int64)
        self.dtype = memory.data.dtype

    def __add__(self, offset):
        offset = offset.data if isinstance(offset, Tile) else np.int32(offset)
        require(offset.dtype.kind in "iu", "an offset that is not an integer")
        return Pointer(self.memory, self.origin, self.places + offset.astype(np.int64))

    __radd__ = __add__

    def __sub__(self, offset):
        require(isinstance(offset, int) or offset.dtype.kind == "i", "a negated unsigned offset")
        return self + -offset

    def __getitem__(self, index):
        return Pointer(self.memory, self.origin, self.places[index])

    def lanes(self, mask, value):
        """The mask, the places of the lanes that it keeps, and the value in the pointers' shape."""
        mask = np.broadcast_to(data_of(True if mask is None else mask, np.dtype(bool)), self.places.shape)
        places = self.places[mask]
        require(
            places.size == 0 or (self.origin <= places.min() and places.max() < CAPACITY), "out of bounds"
        )
        return mask, places, np.broadcast_to(data_of(value, self.dtype), mask.shape)

    def load(self, mask=None, other=None, **hints):
        require(mask is not None or other is None, "`other` without a mask")
        mask, places, result = self.lanes(mask, 0 if other is None else other)
        self.memory.use(places, "load")
        result = result.copy()
        result[mask] = self.memory.data[places]
        return Tile(result)

    def store(self, value, mask=None, **hints):
        mask, places, value = self.lanes(mask, value)
        self.memory.use(places, "store")
        self.memory.data[places] = value[mask]
        require(self.memory.data[places].tobytes() == value[mask].tobytes(), "lanes that store to one place")

    def atomic(self, kind, value, mask=None, **hints):
        mask, places, value = self.lanes(mask, value)
        memory, value, old = self.memory, value[mask], np.zeros(mask.shape, self.dtype)
        memory.use(places, kind)
        old[mask] = memory.data[places]
        if is_float(self.dtype) and places.size > 0:
            require(not (np.isnan(value).any() or np.isnan(old).any()), "an atomic on a NaN")
            if kind == "add":
                memory.added += np.bincount(places - places.min(), abs(value.astype(float))).max()
                require_exact(abs(old.astype(float)) + 2 * memory.added, [old, value], self.dtype)
        if places.size > 0:
            COMBINE[kind].at(memory.data, places, value)

        def on_use():
            require(len(np.unique(places)) == len(places), "lanes that fetch from one place")
            memory.use(places, "store")

        return Fetched(old, on_use)

    def exchange(self, value, mask=None, **hints):
        places = self.lanes(mask, value)[1]
        require(len(np.unique(places)) == len(places), "lanes that fetch from one place")
        old = self.load(mask)
        self.store(value, mask)
        return old


class BlockPointer:
    def __init__(self, base, shape, strides, offsets, block_shape, order=None):
        require(
            base.places.shape == () and len(shape) == len(strides) == len(offsets) == len(block_shape),
            "ranks",
        )
        self.base, self.block_shape = base, block_shape
        self.shape, self.strides, self.offsets = (
            [x.__index__() for x in xs] for xs in (shape, strides, offsets)
        )

    def advance(self, steps):
        offsets = [offset + step.__index__() for offset, step in zip(self.offsets, steps, strict=True)]
        return BlockPointer(self.base, self.shape, self.strides, offsets, self.block_shape)

    def lanes(self, checked):
        pointers, mask = self.base, np.ones(self.block_shape, bool)
        for axis, index in enumerate(np.indices(self.block_shape)):
            index = index + self.offsets[axis]
            pointers += Tile(index * self.strides[axis])
            inside = (index >= 0) & (index < self.shape[axis])
            require(axis in checked or inside.all(), "a block that crosses an unchecked edge")
            mask &= inside
        return pointers, Tile(mask)

    def load(self, boundary_check=(), padding_option="zero"):
        pointers, mask = self.lanes(boundary_check)
        return pointers.load(mask, Tile(np.array(np.nan if padding_option == "nan" else 0, pointers.dtype)))

    def store(self, value, boundary_check=()):
        pointers, mask = self.lanes(boundary_check)
        pointers.store(value, mask)


class Descriptor:
    def __init__(self, base, shape, strides, block_shape):
        self.block = BlockPointer(base, shape, strides, [0] * len(shape), block_shape)
        *outer, inner = self.block.strides
        self.require_aligned(int(base.places), block_shape[-1], *outer)
        require(
            inner == 1 and min(self.block.shape + self.block.strides) > 0, "a descriptor's shape or strides"
        )
        last = sum((extent - 1) * stride for extent, stride in zip(self.block.shape, self.block.strides))
        base.memory.end = max(base.memory.end, min(int(base.places) + last + 1, CAPACITY))

    def require_aligned(self, *counts):
        require(
            all(count * self.block.base.dtype.itemsize % 16 == 0 for count in counts),
            "a descriptor's alignment",
        )

    def load(self, offsets):
        self.require_aligned(offsets[-1].__index__())
        return self.block.advance(offsets).load(range(len(offsets)))

    def store(self, offsets, value):
        self.require_aligned(offsets[-1].__index__())
        require(
            min(offset.__index__() for offset in offsets) >= 0, "a descriptor's store at a negative offset"
        )
        self.block.advance(offsets).store(value, range(len(offsets)))
