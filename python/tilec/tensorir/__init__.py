"""TensorIR: functions written in TVMScript, their schedules, and building and calling them.

from tilec.tensorir import T, Schedule, compile
"""

from ..errors import ScheduleError
from . import script as T  # noqa: N812
from ._build import Executable, compile, load_module
from ._function import IRModule, PrimFunc, assert_structural_equal, from_source, ir_module, structural_equal
from ._schedule import Schedule, TensorIntrin

__all__ = [
    "Executable",
    "IRModule",
    "PrimFunc",
    "Schedule",
    "ScheduleError",
    "T",
    "TensorIntrin",
    "assert_structural_equal",
    "compile",
    "from_source",
    "ir_module",
    "load_module",
    "structural_equal",
]
