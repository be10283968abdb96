"""`gl.nvidia.ampere.mbarrier` and `gl.nvidia.hopper.mbarrier`."""

from . import core, gluon, gluon_ir
from .gluon_layouts import SwizzledSharedLayout

init = gluon_ir.init
invalidate = gluon_ir.invalidate
sync_cluster_init = core.debug_barrier


def MBarrierLayout(cga_layout=None):
    return SwizzledSharedLayout(1, 1, 1, [0], cga_layout or ())


def allocate_mbarrier(batch=None):
    return gluon.allocate_shared_memory(core.int64, [1] if batch is None else [batch, 1], MBarrierLayout())


def arrive(mbarrier, *, count=1, pred=True):
    gluon_ir.arrive(mbarrier, count, 0, pred)


def expect(mbarrier, bytes=None, pred=True, *, bytes_per_cta=None):
    gluon_ir.arrive(mbarrier, 1, (bytes_per_cta if bytes is None else bytes) * gluon.num_ctas(), pred)


def wait(mbarrier, phase, pred=True, deps=()):
    gluon_ir.await_phase(mbarrier, phase, pred)
    for memory in deps:
        gluon_ir.keep(memory)
