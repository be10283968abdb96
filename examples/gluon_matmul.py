"""A persistent, warp-specialised matrix product in Gluon, for Hopper.

On CPU tensors it runs in the simulator.

    python -m tilec examples/gluon_matmul.py

Each program stays on its multiprocessor and takes every so-manyth tile. One warp fetches blocks of A and B
with TMA, running ahead into the next tile while the last is still being written. Two warpgroups multiply, 64
rows each.
"""

import torch
import triton
from gluon_ring import describe, make_ring
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import tma

ROWS, COLUMNS, DEPTH = gl.constexpr(128), gl.constexpr(256), gl.constexpr(64)
STAGES = gl.constexpr(3)
BAND = gl.constexpr(
    16
)  # tiles are walked down bands this many high, so that those in flight share operands in L2


@gluon.jit
def count_tiles(c):
    return gl.cdiv(c.shape[0], ROWS) * gl.cdiv(c.shape[1], COLUMNS)


@gluon.jit
def tile_corner(c, tile):
    band_tiles = BAND * gl.cdiv(c.shape[1], COLUMNS)
    top, within = tile // band_tiles * BAND, tile % band_tiles
    height = gl.minimum(gl.cdiv(c.shape[0], ROWS) - top, BAND)
    return (top + within % height) * ROWS, within // height * COLUMNS


@gluon.jit
def fetch(a_ring, b_ring, a, b, c):
    n = 0
    for tile in range(gl.program_id(0), count_tiles(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile)
        for k in range(0, a.shape[1], DEPTH):
            a_ring.fetch(n, a, [row, k])
            b_ring.fetch(n, b, [k, column])
            n += 1


@gluon.jit
def multiply(a_ring, b_ring, c, depth, HALF: gl.constexpr):
    HEIGHT: gl.constexpr = ROWS // 2
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, COLUMNS, 16])
    staging = gl.allocate_shared_memory(c.dtype, c.block_type.shape, c.layout)
    total = gl.zeros([HEIGHT, COLUMNS], gl.float32, layout)
    n = 0
    for tile in range(gl.program_id(0), count_tiles(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile)
        for k in range(0, depth, DEPTH):
            a = a_ring.take(n).slice(HALF * HEIGHT, HEIGHT)
            running = hopper.warpgroup_mma(a, b_ring.take(n), total, use_acc=k > 0, is_async=True)
            # One product stays in flight. The one before it has finished with its blocks.
            total = hopper.warpgroup_mma_wait(1, deps=[running])
            a_ring.release(n - 1, k > 0)
            b_ring.release(n - 1, k > 0)
            n += 1
        total = hopper.warpgroup_mma_wait(0, deps=[total])
        a_ring.release(n - 1)
        b_ring.release(n - 1)

        tma.store_wait(0)  # for the tile before, which left while this one was summed
        staging.store(total.to(c.dtype))
        hopper.fence_async_shared()
        tma.async_copy_shared_to_global(c, [row + HALF * HEIGHT, column], staging)
    tma.store_wait(0)


@gluon.jit
def matmul_kernel(a, b, c):
    a_ring, b_ring = make_ring(a, STAGES, 2), make_ring(b, STAGES, 2)
    hopper.fence_async_shared()
    gl.warp_specialize(
        [
            (multiply, (a_ring, b_ring, c, a.shape[1], 0)),
            (multiply, (a_ring, b_ring, c, a.shape[1], 1)),
            (fetch, (a_ring, b_ring, a, b, c)),
        ],
        [4, 1],
        [232, 40],
    )


def matmul(a, b):
    """a @ b, for row-major matrices of 16-bit floats whose rows are multiples of 16 bytes."""
    c = torch.empty(a.shape[0], b.shape[1], dtype=a.dtype, device=a.device)
    rows, columns, depth = ROWS.value, COLUMNS.value, DEPTH.value
    tiles = triton.cdiv(c.shape[0], rows) * triton.cdiv(c.shape[1], columns)
    processors = torch.cuda.get_device_properties(a.device).multi_processor_count if a.is_cuda else 2
    descriptors = describe(a, [rows, depth]), describe(b, [depth, columns]), describe(c, [rows // 2, columns])
    matmul_kernel[(min(tiles, processors),)](*descriptors)
    return c


if __name__ == "__main__":
    device, (m, n, k) = (
        ("cuda", (4096, 4096, 4096)) if torch.cuda.is_available() else ("cpu", (200, 264, 328))
    )
    a, b = torch.randn(m, k, device=device).bfloat16(), torch.randn(k, n, device=device).bfloat16()
    torch.testing.assert_close(matmul(a, b).float(), a.float() @ b.float(), rtol=1e-2, atol=1e-2)
    print(f"The product of {m} x {k} and {k} x {n} is right on {device}.")
