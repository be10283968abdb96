"""`gl.nvidia.hopper.cluster`.

One block of threads does the work of a whole cluster, so its barrier serves."""

from . import core


def arrive(relaxed=False):
    pass


def wait():
    core.debug_barrier()


def barrier(relaxed=False):
    core.debug_barrier()
