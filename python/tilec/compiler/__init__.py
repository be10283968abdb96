"""Compiled kernels, and the errors of compiling them."""

from .compiler import ASTSource, CompiledKernel, compile, make_backend
from .errors import CompilationError

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "compile", "make_backend"]
