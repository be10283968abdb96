"""`triton.testing`."""

import itertools
import time

import numpy as np
import pytest
import triton


@pytest.fixture
def clock(monkeypatch):
    """A function to time, on a clock that only it advances: by 1, 2, 3, 1, 2, 3... ms."""
    now, steps = [0.0], itertools.cycle([1, 2, 3])
    monkeypatch.setattr(time, "perf_counter", lambda: now[0] / 1e3)
    monkeypatch.setattr("tilec.testing._is_torch_on_gpu", lambda: False)
    return lambda: now.append(now.pop() + next(steps))


def test_do_bench_summaries(clock):
    bench = triton.testing.do_bench
    assert bench(clock, quantiles=[0, 0.5, 1]) == pytest.approx([1, 2, 3])
    assert [bench(clock, return_mode=mode) for mode in ("min", "median", "max")] == pytest.approx([1, 2, 3])
    assert sum(bench(clock, rep=60, return_mode="all")) == pytest.approx(60, rel=0.25)
    with pytest.raises(ValueError, match="return_mode"):
        bench(clock, return_mode="best")


def test_assert_close():
    triton.testing.assert_close(np.ones(2), np.ones(2) + 0.005)
    with pytest.raises(AssertionError):
        triton.testing.assert_close(np.ones(2), np.ones(2) + 0.005, atol=lambda dtype: 1e-3)


@pytest.mark.outside
def test_perf_report_prints_saves_and_plots(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    lines = {"line_arg": "factor", "line_vals": [1.0, 2.5], "line_names": ["Plain", "Fused"]}

    @triton.testing.perf_report(
        triton.testing.Benchmark(
            ["m", "n"], [2, (3, 4)], **lines, plot_name="area", args={"extra": 1}, ylabel="ms"
        )
    )
    def measure(m, n, factor, extra):
        value = m * n * factor + extra
        return value, value - 1, value + 1

    measure.run(print_data=True, save_path=str(tmp_path), save_precision=1)
    assert (tmp_path / "area.csv").read_text().split() == [
        "m,n,Plain",
        "(ms),Fused",
        "(ms)",
        "2,2,5.0,11.0",
        "3,4,13.0,31.0",
    ]
    assert (tmp_path / "area.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.splitlines()[-1].split() == ["3", "4", "13.000000", "31.000000"]
