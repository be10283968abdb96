"""What a wrong kernel raises."""

from __future__ import annotations

from ..errors import TritonError


class CompilationError(TritonError):
    """`message` is the whole text, with the source line and the chain of calls; `error_message` is the cause."""

    path: str | None = None
    line = column = 0

    def __init__(self, src: str | None, node: object = None, error_message: str | None = None) -> None:
        super().__init__(src, node, error_message)
        self.src, self.node, self.error_message = src, node, error_message
        self.message = "\n".join(part for part in (src, error_message) if part)

    @classmethod
    def at(cls, path: str | None, line: int, column: int, cause: str, message: str) -> CompilationError:
        error = cls(None, None, cause)
        error.path, error.line, error.column, error.message = path, line, column, message
        return error

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` failed."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel is valid, but tilec or the target cannot run it."""
