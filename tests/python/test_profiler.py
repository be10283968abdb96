import numpy as np
import pytest

import tilec as triton
import tilec.language as tl
from tilec import profiler
from tilec.profiler import viewer


@triton.jit(launch_metadata=lambda grid, kernel, args: {"name": f"fill {args['n']}", "bytes": 4 * args["n"]})
def fill(out, n):
    tl.store(out + tl.arange(0, 64), 1.0, tl.arange(0, 64) < n)


def test_launches_are_counted_under_their_scopes_while_a_session_is_active(tmp_path, capsys):
    out = np.zeros(64, np.float32)
    profiler.start(str(tmp_path / "run"), hook="triton")
    with profiler.scope("outer", {"flops16": 5}):
        fill[(1,)](out, 40)
        fill[(1,)](out, 40)
    profiler.deactivate()
    fill[(1,)](out, 64)
    profiler.finalize()

    tree, metrics = viewer.parse(["bytes", "time/ms", "gbyte/s"], tmp_path / "run.hatchet")
    (outer,) = tree.children
    (launch,) = outer.children
    assert (outer.name, outer.value("flops16"), outer.value("bytes")) == ("outer", 5, 320)
    assert (launch.name, launch.value("count")) == ("fill 40", 2)
    assert 0 < launch.value("time/us") <= outer.value("time/us")
    assert launch.value("byte/s") == pytest.approx(320 / launch.value("time/s"))
    viewer.print_tree(tree, metrics)
    assert capsys.readouterr().out.splitlines()[2].startswith("        320.000 ")
    assert out.sum() == 64 and not triton.knobs.runtime.launch_enter_hook


def test_other_back_ends_are_refused():
    with pytest.raises(NotImplementedError, match="backend='instrumentation'"):
        profiler.start("run", backend="instrumentation")
