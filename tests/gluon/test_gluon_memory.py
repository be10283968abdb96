"""Shared memory, asynchronous copies, tensor cores and partitions.

On CPU tensors these run in the simulator."""

import numpy as np
import pytest
import triton
from gluon_support import (
    BY_COLUMNS,
    BY_ROWS,
    DENSE_MATRIX,
    DENSE_VECTOR,
    VECTOR,
    numbers,
    positions,
    read,
    write,
)
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

pytestmark = pytest.mark.backends("cpu", "cuda")

SHARED_LAYOUTS = {
    "swizzled": gl.SwizzledSharedLayout(2, 1, 4, [1, 0]),
    "tensor cores": gl.NVMMASharedLayout(32, 32),
    "padded": gl.PaddedSharedLayout.with_identity_for([[16, 4], [128, 8]], [32, 64], [0, 1]),
}


@pytest.mark.parametrize("name", SHARED_LAYOUTS)
def test_views_alias(backend, name):
    @gluon.jit
    def kernel(out, x, which, layout: gl.constexpr):
        buffers = gl.allocate_shared_memory(gl.int32, [3, 32, 64], layout)
        memory = buffers.index(which)
        memory.store(read(x, [32, 64], BY_ROWS))
        memory.slice(16, 16).slice(32, 32, dim=1).store(gl.zeros([16, 32], gl.int32, BY_COLUMNS))
        write(out, buffers.slice(1, 2).index(which - 1).permute([1, 0]).load(BY_ROWS))
        write(out + 2048, memory.reshape([2048]).load(VECTOR))

    x, out = numbers(32, 64), np.empty((2, 2048), np.int32)
    kernel[(1,)](out, x, 2, SHARED_LAYOUTS[name])
    x[16:, 32:] = 0
    np.testing.assert_array_equal(out, [x.T.ravel(), x.ravel()])


def test_a_slice_may_cut_columns_that_rows_swizzle(backend):
    @gluon.jit
    def kernel(out, x, START: gl.constexpr):
        memory = gl.allocate_shared_memory(
            gl.int32, [16, 32], gl.SwizzledSharedLayout(4, 1, 8, [1, 0]), read(x, [16, 32], BY_ROWS)
        )
        write(out, memory.slice(START, 8, dim=1).slice(8, 8).load(BY_COLUMNS))

    x, out = numbers(16, 32), np.empty((8, 8), np.int32)
    for start in (0, 8, 24):
        kernel[(1,)](out, x, start)
        np.testing.assert_array_equal(out, x[8:, start : start + 8])


def test_descriptors_pass_through_loops_and_branches(backend):
    @gluon.jit
    def kernel(out, x, steps):
        front = gl.allocate_shared_memory(gl.int32, [32, 32], DENSE_MATRIX, read(x, [32, 32], BY_ROWS))
        back = gl.allocate_shared_memory(gl.int32, [32, 32], DENSE_MATRIX)
        for step in range(steps):
            back.store(front.load(BY_COLUMNS).T + step)
            front, back = back, front
        write(out, (front if steps > 2 else back).load(BY_ROWS))

    x, out = numbers(32, 32), np.empty((32, 32), np.int32)
    for steps, expected in ((3, x.T + 3), (2, x.T)):
        kernel[(1,)](out, x, steps)
        np.testing.assert_array_equal(out, expected)


def test_reinterpreting_shows_the_padding(backend):
    @gluon.jit
    def kernel(out, x):
        room = gl.allocate_shared_memory(gl.int16, [256], DENSE_VECTOR, gl.zeros([256], gl.int16, VECTOR))
        padded: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[2, 2]], [64], [0])
        room._reinterpret(gl.int32, [64], padded).store(read(x, [64], VECTOR))
        write(out, room.load(VECTOR))

    x, out = numbers(64), np.empty(256, np.int16)
    kernel[(1,)](out, x)
    np.testing.assert_array_equal(
        out.view(np.int32).reshape(32, 4), np.pad(x.reshape(32, 2), ((0, 0), (0, 2)))
    )


def test_gather_and_scatter(backend):
    @gluon.jit
    def kernel(out, x, order):
        memory = gl.allocate_shared_memory(gl.int32, [16, 16], DENSE_MATRIX)
        memory.scatter(read(x, [16, 16], BY_ROWS), read(order, [16, 16], BY_ROWS), 0)
        write(out, memory.gather(read(order, [16, 16], BY_COLUMNS), 1))

    x, out, scattered = numbers(16, 16), np.empty((16, 16), np.int32), np.empty((16, 16), np.int32)
    order = numbers(16, 16).argsort(0).astype(np.int32)
    kernel[(1,)](out, x, order)
    np.put_along_axis(scattered, order, x, 0)
    np.testing.assert_array_equal(out, np.take_along_axis(scattered, order, 1))


@pytest.mark.parametrize("with_mbarrier", [False, True])
def test_async_copy_fills_masked_lanes_with_zero(backend, with_mbarrier):
    @gluon.jit
    def kernel(out, x, count, with_mbarrier: gl.constexpr):
        memory, at = gl.allocate_shared_memory(gl.int32, [512], DENSE_VECTOR), gl.arange(0, 512, VECTOR)
        async_copy.async_copy_global_to_shared(memory, x + at, at < count)
        if with_mbarrier:
            landed = mbarrier.allocate_mbarrier()
            mbarrier.init(landed, 1)
            async_copy.mbarrier_arrive(landed)
            mbarrier.arrive(landed)
            mbarrier.wait(landed, 0)
        else:
            async_copy.commit_group()
            async_copy.wait_group()
        write(out, memory.load(gl.BlockedLayout([1], [32], [4], [0])))

    x, out = numbers(512), np.empty(512, np.int32)
    kernel[(1,)](out, x, 301, with_mbarrier)
    np.testing.assert_array_equal(out, np.where(np.arange(512) < 301, x, 0))


def test_each_program_writes_a_map_of_its_own(backend):
    @gluon.jit
    def kernel(target, source, widths, LAYOUT: gl.constexpr):
        width, corner = gl.load(widths + gl.program_id(0)), gl.program_id(0) * 16 * 64
        block, landed = gl.allocate_shared_memory(gl.float32, [16, 64], LAYOUT), mbarrier.allocate_mbarrier()
        mbarrier.init(landed, 1)
        mbarrier.expect(landed, 16 * 64 * 4)
        narrow = tma.make_tensor_descriptor(source + corner, [16, width], [64, 1], [16, 64], LAYOUT)
        tma.async_load(narrow, [0, 0], landed, block)
        mbarrier.wait(landed, 0)
        write(target + corner, block.load(BY_ROWS))

    x, widths = numbers(3, 16, 64, dtype=np.float32), np.array([5, 64, 33], np.int32)
    out = np.empty_like(x)
    kernel[(3,)](out, x, widths, gl.NVMMASharedLayout.get_default_for([16, 64], gl.float32))
    np.testing.assert_array_equal(out, np.where(np.arange(64) < widths[:, None, None], x, 0))


@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_tma_pads_loads_and_clips_stores(backend, padding):
    @gluon.jit
    def kernel(seen, source, target):
        both = gl.allocate_shared_memory(gl.float32, [32, 64], source.layout)
        block, landed = both.slice(16, 16), mbarrier.allocate_mbarrier()
        mbarrier.init(landed, 1)
        mbarrier.expect(landed, source.block_type.nbytes)
        tma.async_copy_global_to_shared(source, [8, 16], landed, block)
        mbarrier.wait(landed, 0)
        write(seen, block.load(BY_ROWS))
        tma.async_copy_shared_to_global(
            tma.make_tensor_descriptor(target, [10, 40], [64, 1], [16, 64], source.layout), [0, 0], block
        )
        tma.store_wait(0)

    x, seen, target = (
        numbers(20, 60, dtype=np.float32),
        np.empty((16, 64), np.float32),
        np.full((16, 64), 99, np.float32),
    )
    layout = gl.NVMMASharedLayout.get_default_for([16, 64], gl.float32)
    kernel[(1,)](seen, TensorDescriptor.from_tensor(x, [16, 64], layout, padding), target)
    np.testing.assert_array_equal(
        seen, np.pad(x[8:, 16:], ((0, 4), (0, 20)), constant_values=0 if padding == "zero" else np.nan)
    )
    np.testing.assert_array_equal(target, np.pad(seen[:10, :40], ((0, 6), (0, 24)), constant_values=99))


def test_tma_in_a_cluster(backend):
    @gluon.jit
    def kernel(out, source):
        block, landed = (
            gl.allocate_shared_memory(gl.int32, [16, 64], source.layout),
            mbarrier.allocate_mbarrier(),
        )
        mbarrier.init(landed, 1)
        mbarrier.sync_cluster_init()
        mbarrier.expect(landed, source.nbytes_per_cta)
        tma.async_copy_global_to_shared(source, [0, 0], landed, block)
        mbarrier.wait(landed, 0)
        write(out, block.reshape([1024]).load(gl.BlockedLayout([1], [32], [4], [0], [[1]])))

    def run(cga_layout):
        layout = gl.NVMMASharedLayout(64, 32, cga_layout=cga_layout)
        kernel[(1,)](out, TensorDescriptor.from_tensor(x, [16, 64], layout), num_ctas=2)

    x, out = numbers(16, 64), np.empty((16, 64), np.int32)
    run([[1, 0]])
    np.testing.assert_array_equal(out, x)
    with pytest.raises(triton.CompilationError, match="multicast"):
        run([[0, 0]])


@pytest.mark.parametrize(
    "dtype, total, precision, a_is_shared",
    [
        (np.float16, np.float32, None, True),
        (np.float16, np.float16, None, False),
        (np.int8, np.int32, None, True),
        (np.float32, np.float32, "tf32", False),
        (np.float32, np.float32, "ieee", True),
    ],
)
def test_warpgroup_products(backend, dtype, total, precision, a_is_shared):
    @gluon.jit
    def kernel(out, a, b, precision: gl.constexpr, a_is_shared: gl.constexpr):
        dtype: gl.constexpr = a.dtype.element_ty
        layout: gl.constexpr = gl.NVMMADistributedLayout(
            [3, 0], [4, 1], [16, 32, 256 // dtype.primitive_bitwidth]
        )
        shared: gl.constexpr = gl.NVMMASharedLayout.get_default_for([32, 64], dtype)
        left = read(a, [64, 64], gl.DotOperandLayout(0, layout, 32 // dtype.primitive_bitwidth))
        if a_is_shared:
            left = gl.allocate_shared_memory(dtype, [64, 64], shared, left)
        right = gl.allocate_shared_memory(dtype, [32, 64], shared, read(b, [32, 64], BY_ROWS)).permute([1, 0])
        running = hopper.warpgroup_mma_init(gl.full([64, 32], 7, out.dtype.element_ty, layout))
        for i in range(3):
            running = hopper.warpgroup_mma(
                left, right, running, use_acc=i > 0, precision=precision, is_async=True
            )
        write(out, hopper.warpgroup_mma_wait(0, deps=[running, left, right])[0])

    a, b, out = (
        numbers(64, 64, dtype=dtype, high=3),
        numbers(32, 64, dtype=dtype, high=3),
        np.empty((64, 32), total),
    )
    a[0, 0] = 2**12 + 1 if precision == "ieee" else 1
    kernel[(1,)](out, a, b, precision, a_is_shared)
    np.testing.assert_array_equal(out, 3 * a.astype(int) @ b.astype(int).T)


@gluon.aggregate
class Mailbox:
    letter: gl.shared_memory_descriptor
    sent: gl.shared_memory_descriptor

    @gluon.constexpr_function
    def __init__(self, letter, sent):
        self.letter = letter
        self.sent = sent


@gluon.jit
def rally(inbox, outbox, turns, SERVES: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [gl.num_warps()], [0])
    ball = gl.arange(0, 64, layout)
    for turn in range(turns):
        if not SERVES or turn > 0:
            mbarrier.wait(inbox.sent, (turn - SERVES) & 1)
            ball = inbox.letter.load(layout)
        outbox.letter.store(ball * 2 + gl.num_warps())
        mbarrier.arrive(outbox.sent)
    return ball


def test_partitions_take_turns(backend):
    @gluon.jit
    def make_mailbox():
        mailbox = Mailbox(
            gl.allocate_shared_memory(gl.int32, [64], DENSE_VECTOR), mbarrier.allocate_mbarrier()
        )
        mbarrier.init(mailbox.sent, 1)
        return mailbox

    @gluon.jit
    def kernel(out, turns):
        here, there = make_mailbox(), make_mailbox()
        write(
            out, gl.warp_specialize([(rally, (here, there, turns, 1)), (rally, (there, here, turns, 0))], [2])
        )

    out, expected = np.empty(64, np.int32), np.arange(64)
    kernel[(1,)](out, 5)
    for _ in range(4):
        expected = (expected * 2 + 4) * 2 + 2
    np.testing.assert_array_equal(out, expected)


@gluon.jit
def never_arrives(out, x):
    barrier = mbarrier.allocate_mbarrier()
    mbarrier.init(barrier, 2)
    mbarrier.arrive(barrier)
    mbarrier.wait(barrier, 0)


@gluon.jit
def fill(memory):
    memory.store(gl.arange(0, 256, VECTOR))


@gluon.jit
def drain(memory, out):
    write(out, memory.load(VECTOR))


@gluon.jit
def races(out, x):
    memory = gl.allocate_shared_memory(gl.int32, [256], DENSE_VECTOR)
    gl.warp_specialize([(drain, (memory, out)), (fill, (memory,))], [4])


@gluon.jit
def reads_too_soon(out, x):
    memory = gl.allocate_shared_memory(gl.int32, [256], DENSE_VECTOR)
    async_copy.async_copy_global_to_shared(memory, x + positions([256], VECTOR))
    async_copy.commit_group()
    write(out, memory.load(VECTOR))


@gluon.jit
def lacks_a_fence(out, x):
    target = tma.make_tensor_descriptor(out, [256], [1], [256], gl.NVMMASharedLayout(0, 32, 1))
    memory = gl.allocate_shared_memory(gl.int32, [256], target.layout)
    memory.store(read(x, [256], VECTOR))
    tma.async_copy_shared_to_global(target, [0], memory)
    tma.store_wait(0)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    "kernel, texts",
    [
        (never_arrives, ["deadlock", "mbarrier.wait(barrier, 0)"]),
        (races, ["race", "memory.store(", "memory.load("]),
        (reads_too_soon, ["async_copy_global_to_shared(", "memory.load("]),
        (lacks_a_fence, ["fence", "memory.store(", "async_copy_shared_to_global("]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_simulator_names_both_sides_of_a_fault(backend, kernel, texts):
    with pytest.raises(triton.TritonError) as caught:
        kernel[(1,)](np.empty(256, np.int32), numbers(256))
    assert all(text in str(caught.value) for text in texts), caught.value
