"""Runs TVM's own schedule tests on tilec, and counts the outcomes.

    python tests/tensorir/tvm_suite.py TVM_CHECKOUT [PYTEST_OPTION...]

The tests also import helpers of TVM's test suite, and parts of TVM that tilec does not have. The first are
supplied here. The second become stand-ins that fail when used, so that the rest of their file can run.
"""

import collections
import re
import sys
import types
from pathlib import Path

import pytest

import tilec

PRIMITIVES = """rfactor reduction split_fuse reorder for_kind cache_read_write compute_at compute_inline blockize
    tensorize set_scope storage_align utilities error"""
ABSENT = """tvm.te tvm.topi tvm.s_tir.tensor_intrin tvm.s_tir.tensor_intrin.arm_cpu
    tvm.s_tir.tensor_intrin.hexagon tvm.s_tir.tensor_intrin.rocm tvm.s_tir.tensor_intrin.x86"""


class Absent(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}")

    def __call__(self, *args, **kwargs):
        raise NotImplementedError(f"needs {self.__name__}")


def add_module(module, **contents):
    vars(module).update(contents, __path__=[])
    sys.modules[module.__name__] = module
    parent, _, leaf = module.__name__.rpartition(".")
    if parent:
        setattr(sys.modules[parent], leaf, module)


def parameter(*values, by_dict=None):
    cases = by_dict or {str(value): value for value in values}
    return pytest.fixture(params=list(cases.values()), ids=list(cases))(lambda request: request.param)


def supply_modules():
    import tvm.s_tir.schedule
    import tvm.tirx

    def replay(sch, mod, **_):
        """Also checks that the result prints as a script that reads back the same."""
        again = tvm.s_tir.Schedule(mod)
        sch.trace.apply_to_schedule(again)
        tvm.ir.assert_structural_equal(again.mod, sch.mod)
        tvm.ir.assert_structural_equal(tvm.script.from_source(sch.mod.script()), sch.mod)
        return again

    add_module(types.ModuleType("tvm.testing"), parameter=parameter)
    add_module(types.ModuleType("tvm_ffi"), structural_hash=lambda module: hash(module.script()))
    add_module(types.ModuleType("tvm.tirx.expr"), IntImm=tvm.tirx.IntImm)
    add_module(
        types.ModuleType("tvm.s_tir.schedule.testing"),
        assert_structural_equal_ignore_global_symbol=tvm.ir.assert_structural_equal,
        verify_trace_roundtrip=replay,
    )
    for name in ABSENT.split():
        add_module(Absent(name))


class Tally:
    """A test with several cases passes if all of them do."""

    def __init__(self):
        self.failures = {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and not report.skipped:
            name = re.sub(r"^[^:]*test_tir_schedule_|\.py|\[.*", "", report.nodeid)
            crash = getattr(report.longrepr, "reprcrash", None)
            self.failures[name] = self.failures.get(name) or (
                crash.message.splitlines()[0] if crash else None
            )

    def pytest_terminal_summary(self, terminalreporter):
        files = collections.defaultdict(list)
        for name, failure in self.failures.items():
            files[name.partition("::")[0]].append(failure is None)
            if failure:
                terminalreporter.line(f"{name}: {failure[:240]}")
        files["all"] = [failure is None for failure in self.failures.values()]
        for name, passes in files.items():
            terminalreporter.line(f"{name:18}{sum(passes):4} of {len(passes)}")


if __name__ == "__main__":
    tilec.install()
    supply_modules()
    folder = Path(sys.argv[1]) / "tests/python/s_tir/schedule"
    files = [str(folder / f"test_tir_schedule_{name}.py") for name in PRIMITIVES.split()]
    options = [
        "-q",
        "--tb=no",
        "-rE",
        "--noconftest",
        "--continue-on-collection-errors",
        "-p",
        "no:cacheprovider",
    ]
    sys.exit(pytest.main([*files, *options, *sys.argv[2:]], plugins=[Tally()]))
