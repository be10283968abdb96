"""The root of tilec's exceptions, and those that Triton has no class for."""


class TritonError(Exception):
    """Any failure that tilec reports."""


class ArgumentError(TritonError, TypeError, ValueError):
    """A launch was given something that the kernel cannot take."""


class KernelError(TritonError, RuntimeError):
    """A kernel went wrong while it ran: an assertion failed, or a checking back end found a fault."""


class ScheduleError(TritonError, RuntimeError):
    """A step of a TensorIR schedule is not legal. The schedule is as it was before."""
