"""What each generation of NVIDIA's GPUs adds."""

from . import ampere as ampere
from . import blackwell as blackwell
from . import hopper as hopper
