"""Each wrong statement is refused at compile time, in the programmer's terms."""

import linecache

import pytest
import triton
from gluon_support import BY_COLUMNS, BY_ROWS, DENSE_MATRIX, DENSE_VECTOR, VECTOR  # noqa: F401
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper  # noqa: F401

KERNEL = """
def kernel(out):
    vector = gl.arange(0, 64, VECTOR)
    matrix = gl.zeros([64, 64], gl.float16, BY_ROWS)
    memory = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16))
    sums = gl.zeros([64, 64], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16]))
    {}
"""

REFUSALS = {
    "gl.arange(0, 64, BY_ROWS)": "has rank 1, but its layout has rank 2",
    "gl.arange(0, 64, DENSE_VECTOR)": "must be a distributed layout",
    "gl.arange(0, 64, 'rows')": "must be a layout",
    "gl.arange(0, 64, gl.BlockedLayout([1], [64], [4], [0]))": "a warp has 32 threads",
    "gl.arange(0, 64, gl.BlockedLayout([1], [32], [2], [0]))": "runs on 4 warps",
    "gl.arange(0, 64, gl.BlockedLayout([1], [32], [4], [0], [[1]]))": "num_ctas is 1",
    "gl.arange(0, 64, gl.BlockedLayout([3], [32], [4], [0]))": "powers of two",
    "gl.arange(0, 64, gl.BlockedLayout([1], [32], [4], [1]))": "permutation",
    "gl.arange(0, 64, gl.SliceLayout(2, BY_ROWS))": "dimension of the parent",
    "gl.arange(0, 2, gl.DistributedLinearLayout([], [[0]] * 5, [[0]] * 2, [], [2]))": "does not hold every element",
    "matrix + gl.convert_layout(matrix, BY_COLUMNS)": "Layout mismatch",
    "vector[:, None]": "needs a tensor in a SliceLayout",
    "gl.sum(matrix, 0)[:, None]": "sliced in axis 0",
    "gl.reduce((matrix, gl.convert_layout(matrix, BY_COLUMNS)), 0, None)": "Layout mismatch",
    "gl.convert_layout(matrix, BY_COLUMNS, assert_trivial=True)": "not trivial",
    "gl.convert_layout(3, VECTOR)": "not a scalar",
    "gl.set_auto_layout(vector, VECTOR)": "a tensor in AutoLayout",
    "gl.store(out + gl.arange(0, 64), 1)": "no layout reaches",
    "x = gl.zeros([64, 64], gl.float16); matrix + x; gl.set_auto_layout(x, BY_COLUMNS)": "conflicting layouts",
    "for _ in range(3): matrix = gl.convert_layout(matrix, BY_COLUMNS)": "matrix",
    "vector.reshape(2, 32).T.split()": "each thread to hold both",
    "vector.reshape(8, 8, can_reorder=True)": "can_reorder",
    "gl.histogram(vector, 8)": "destination layout",
    "gl.fp4_to_fp(vector.to(gl.int8), gl.float32, 0)": "float16 or bfloat16",
    "gl.dot_fma(matrix, matrix, matrix)": "DotOperandLayout",
    "gl.allocate_shared_memory(gl.int32, [64], VECTOR)": "must be a shared layout",
    "gl.allocate_shared_memory(gl.int8, [64, 64], gl.NVMMASharedLayout(128, 8))": "8 rows of that many bytes",
    "gl.allocate_shared_memory(gl.int32, [4], gl.SharedLinearLayout([[1], [1]]))": "one place",
    "gl.allocate_shared_memory(gl.int32, [3, 64], DENSE_VECTOR).load(BY_ROWS)": "choose one with index",
    "gl.allocate_shared_memory(gl.int32, [3, 64], DENSE_VECTOR).index(3)": "below 3",
    "gl.allocate_shared_memory(gl.int32, [64], DENSE_VECTOR).slice(48, 32)": "do not lie within",
    "memory.store(matrix.to(gl.float32))": "destination dtype",
    "memory.store(vector.to(gl.float16))": "destination shape",
    "memory.index(0)": "needs a layout of rank 1",
    "memory.slice(8, 16)": "a multiple of it",
    "memory.slice(0, 4)": "through the swizzle",
    "memory.permute([0, 0])": "permutation",
    "memory.reshape([64, 32])": "total elements",
    "memory._reinterpret(gl.int32, [64, 64], DENSE_MATRIX)": "does not fit",
    "memory.gather(vector, 0)": "2 dimensions",
    "hopper.mbarrier.init(memory, 1)": "one int64",
    "hopper.warpgroup_mma(memory, matrix, sums)": "'b' must be shared",
    "hopper.warpgroup_mma(matrix, memory, sums)": "k_width of 2",
    "hopper.warpgroup_mma(memory, memory, matrix)": "version 3",
    "hopper.warpgroup_mma(memory, memory, sums, is_async=True) + 1": "may still be running",
    "hopper.warpgroup_mma(memory, memory, sums.to(gl.float64))": "cannot be summed in fp64",
    "hopper.warpgroup_mma_wait(0)": "needs 'deps'",
    "gl.warp_specialize([(idle, ()), (idle, (vector,))], [4])": "cannot take a tensor",
    "gl.warp_specialize([(idle, ()), (idle, ())], [3])": "powers of two",
    "gl.warp_specialize([(idle, ()), (idle, ())], [1], [24, 24])": "one for each worker",
    "gl.warp_specialize([(nested, ()), (idle, ())], [1])": "specialized again",
    "blackwell.tcgen05_mma(memory, memory, sums)": "tcgen05_mma needs Blackwell",
    "gl.amd.cdna3.mfma(matrix, matrix, sums)": "mfma needs an AMD GPU",
    "Pair(vector, 1)": "'second' of Pair",
    "Pair(memory, vector)": "'first' of Pair",
}


@gluon.jit
def idle(anything=None):
    pass


@gluon.jit
def nested():
    gl.warp_specialize([(idle, ()), (idle, ())], [1])


@gluon.aggregate
class Pair:
    first: gl.tensor
    second: gl.tensor

    @gluon.constexpr_function
    def __init__(self, first, second):
        self.first = first
        self.second = second


def compile_with(statement):
    source, path = KERNEL.format(statement), f"<{statement}>"
    linecache.cache[path] = (len(source), None, source.splitlines(True), path)
    scope = dict(globals())
    exec(compile(source, path, "exec"), scope)
    return gluon.jit(scope["kernel"]).warmup(triton.MockTensor(gl.int32), grid=(1,), _target="sim")


def test_the_rest_of_the_kernel_is_right():
    assert "wgmma" in compile_with("hopper.warpgroup_mma(memory, memory, sums)").asm["ptx"]


@pytest.mark.parametrize("statement", REFUSALS)
def test_refusal(statement):
    with pytest.raises(triton.CompilationError) as caught:
        compile_with(statement)
    assert REFUSALS[statement] in caught.value.error_message


def test_a_triton_kernel_has_no_shared_memory():
    @triton.jit
    def kernel(out):
        gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16))

    with pytest.raises(triton.CompilationError, match="decorated with @gluon.jit"):
        kernel.warmup(triton.MockTensor(gl.int32), grid=(1,), _target="sim")
