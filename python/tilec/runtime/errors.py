"""Failures of a launch or of tuning."""

from ..errors import KernelError, TritonError

InterpreterError = KernelError


class OutOfResources(TritonError):
    """The kernel needs more than the device has. Takes a message, or what was required, the limit and its name."""

    def __str__(self) -> str:
        if len(self.args) != 3:
            return f"out of resource: {super().__str__()}"
        required, limit, name = self.args
        return f"out of resource: the kernel needs {required} of {name}, and the limit is {limit}"


class PTXASError(TritonError):
    """Never raised: it is here for code that catches Triton's."""


class AutotunerError(TritonError):
    """No configuration is left to try."""
