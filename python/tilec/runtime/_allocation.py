"""Triton asks its callers for scratch memory. tilec's runtime owns its own."""

from collections.abc import Callable


def set_allocator(allocator: Callable[[int, int, int | None], object] | None) -> None:
    """Accepts the allocator that Triton needs for descriptors made in a kernel. tilec never calls it."""
