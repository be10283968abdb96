"""Blackwell's tensor descriptors are Hopper's."""

from .hopper import TensorDescriptor as TensorDescriptor
