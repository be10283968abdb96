"""A ring of shared-memory buffers that TMA fills and tensor cores drain, for the two Gluon examples."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.language.core import _aggregate as aggregate


@aggregate
class Ring:
    """Block number n uses slot n % size.

    Each slot has two barriers, and one phase of each passes for each block."""

    slots: gl.shared_memory_descriptor
    filled: gl.shared_memory_descriptor
    drained: gl.shared_memory_descriptor
    size: gl.constexpr

    @gluon.constexpr_function
    def __init__(self, slots, filled, drained, size):
        self.slots = slots
        self.filled = filled
        self.drained = drained
        self.size = gl.constexpr(size)

    @gluon.jit
    def fetch(self, n, tensor, corner):
        slot = n % self.size
        mbarrier.wait(self.drained.index(slot), (n // self.size + 1) & 1)  # passes at once in the first lap
        mbarrier.expect(self.filled.index(slot), tensor.block_type.nbytes)
        tma.async_copy_global_to_shared(tensor, corner, self.filled.index(slot), self.slots.index(slot))

    @gluon.jit
    def take(self, n):
        mbarrier.wait(self.filled.index(n % self.size), n // self.size & 1)
        return self.slots.index(n % self.size)

    @gluon.jit
    def release(self, n, pred=True):
        mbarrier.arrive(self.drained.index(n % self.size), pred=pred)


@gluon.jit
def make_ring(tensor, SIZE: gl.constexpr, READERS: gl.constexpr):
    """A ring for blocks of `tensor`, each of which READERS partitions will release."""
    slots = gl.allocate_shared_memory(tensor.dtype, [SIZE] + tensor.block_type.shape, tensor.layout)
    filled = gl.allocate_shared_memory(gl.int64, [SIZE, 1], mbarrier.MBarrierLayout())
    drained = gl.allocate_shared_memory(gl.int64, [SIZE, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(SIZE):
        mbarrier.init(filled.index(slot), count=1)
        mbarrier.init(drained.index(slot), count=READERS)
    return Ring(slots, filled, drained, SIZE)


def describe(matrix, block_shape):
    """A matrix of 16-bit floats, in blocks with the widest swizzle."""
    return TensorDescriptor.from_tensor(
        matrix, block_shape, gl.NVMMASharedLayout.get_default_for(block_shape, gl.float16)
    )
