"""What the host builds for kernels on NVIDIA's GPUs."""

from . import hopper as hopper
