"""Compiled kernels, and the errors of compiling them."""

from .compiler import ASTSource, CompiledKernel, compile, make_backend, max_shared_mem
from .errors import CompilationError

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "compile", "make_backend", "max_shared_mem"]
