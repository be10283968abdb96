"""Layouts for four warps, and a tile's way in and out of a kernel."""

import numpy as np
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

VECTOR = gl.constexpr(gl.BlockedLayout([2], [32], [4], [0]))
BY_ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [8, 4], [2, 2], [1, 0]))
BY_COLUMNS = gl.constexpr(gl.BlockedLayout([2, 1], [16, 2], [1, 4], [0, 1]))
DENSE_VECTOR = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
DENSE_MATRIX = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))


def numbers(*shape, dtype=np.int32, high=50):
    return np.random.default_rng(sum(shape)).integers(-high, high, shape).astype(dtype)


@gluon.jit
def positions(shape, layout: gl.constexpr):
    if len(shape) == 1:
        return gl.arange(0, shape[0], layout)
    else:
        rows = gl.arange(0, shape[0], gl.SliceLayout(1, layout))
        return rows[:, None] * shape[1] + gl.arange(0, shape[1], gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def read(pointer, shape, layout: gl.constexpr):
    return gl.load(pointer + positions(shape, layout))


@gluon.jit
def write(pointer, tile):
    gl.store(pointer + positions(tile.shape, tile.type.layout), tile)
