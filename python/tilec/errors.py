"""The root of tilec's exceptions, and those that Triton has no class for."""


class TritonError(Exception):
    """Any failure that tilec reports."""


class ArgumentError(TritonError, TypeError, ValueError):
    """A launch was given something that the kernel cannot take."""


class _TooLargeError(ArgumentError, OverflowError):
    pass


class _WarpCountError(ArgumentError, AssertionError):
    pass


def argument_error(text: str) -> ArgumentError:
    """The two refusals that Triton makes with other built-in classes belong to those too."""
    if "does not fit in" in text:
        return _TooLargeError(text)
    return _WarpCountError(text) if "num_warps must" in text else ArgumentError(text)


class KernelError(TritonError, RuntimeError):
    """A kernel went wrong while it ran: an assertion failed, or a checking back end found a fault."""


class ScheduleError(TritonError, RuntimeError):
    """A step of a TensorIR schedule is not legal. The schedule is as it was before."""
