"""`triton.testing.perf_report`: runs a function over a range of sizes, and tabulates and plots the results."""

from __future__ import annotations

import csv
import html
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


@dataclass
class Benchmark:
    """One plot: a line for each of `line_vals`, over `x_vals`. An x value is one number for all of `x_names`,
    or a sequence with one for each. `styles` has a (colour, dash pattern) for each line."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


class Row(NamedTuple):
    x: list[Any]
    points: list[Sequence[Any]]  # for each line, a value and maybe the two ends of its range


class Mark:
    """A function with its benchmarks. It returns a value, or (value, low, high)."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """`save_path` gets a CSV file and a picture of each benchmark. `return_df` needs pandas."""
        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        folder, tables = Path(save_path) if save_path else None, []
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            images = "".join(f'<img src="{html.escape(each.plot_name)}.png">\n' for each in benchmarks)
            (folder / "results.html").write_text(f"<html><body>\n{images}</body></html>\n")
        for benchmark in benchmarks:
            rows = [self._measure(benchmark, x, kwargs) for x in benchmark.x_vals]
            tables.append(table := _tabulate(benchmark, rows, diff_col))
            if print_data:
                _print(benchmark.plot_name, _as_text(table, 6))
            if folder:
                with (folder / f"{benchmark.plot_name}.csv").open("w", newline="") as file:
                    csv.writer(file).writerows(_as_text(table, save_precision))
            if benchmark.plot_name and (show_plots or folder):
                _plot(benchmark, rows, show_plots, folder)
        if not return_df:
            return None
        import pandas

        frames = [pandas.DataFrame(table[1:], columns=table[0]) for table in tables]
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames

    def _measure(self, benchmark: Benchmark, x: Any, kwargs: dict[str, Any]) -> Row:
        values = list(x) if isinstance(x, (list, tuple)) else [x] * len(benchmark.x_names)
        if len(values) != len(benchmark.x_names):
            raise ValueError(f"{x} must have one value for each of {benchmark.x_names}")
        fixed = dict(zip(benchmark.x_names, values), **benchmark.args, **kwargs)
        results = [self.fn(**fixed, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
        return Row(values, [each if isinstance(each, (list, tuple)) else [each] for each in results])


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    return lambda fn: Mark(fn, benchmarks)


def _tabulate(benchmark: Benchmark, rows: list[Row], wants_difference: bool) -> list[list[Any]]:
    """The heading, then the rows."""
    unit = f" ({benchmark.ylabel})" if benchmark.ylabel else ""
    heading: list[Any] = [*benchmark.x_names, *(f"{name}{unit}" for name in benchmark.line_names)]
    body = [[*row.x, *(point[0] for point in row.points)] for row in rows]
    if wants_difference and len(benchmark.line_names) == 2:
        return [[*heading, "Diff"], *([*cells, cells[-1] - cells[-2]] for cells in body)]
    return [heading, *body]


def _as_text(table: list[list[Any]], precision: int) -> list[list[str]]:
    return [
        [f"{cell:.{precision}f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table
    ]


def _print(title: str, table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table)]
    print(f"{title}:", *("  ".join(map(str.rjust, row, widths)) for row in table), sep="\n")


def _plot(benchmark: Benchmark, rows: list[Row], should_show: bool, folder: Path | None) -> None:
    try:
        from matplotlib import pyplot
    except ImportError:
        warnings.warn(f"{benchmark.plot_name} is not plotted, as matplotlib is not installed", stacklevel=3)
        return
    figure, axes = pyplot.subplots()
    across = [row.x[0] for row in rows]
    for index, name in enumerate(benchmark.line_names):
        colour, dashes = benchmark.styles[index] if benchmark.styles else (None, None)
        values, *ends = zip(*(row.points[index] for row in rows))
        (line,) = axes.plot(across, values, label=name, color=colour, linestyle=dashes)
        if ends and None not in ends[0] + ends[1]:
            axes.fill_between(across, *ends, alpha=0.15, color=line.get_color())
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], xscale="log" if benchmark.x_log else "linear")
    axes.set(ylabel=benchmark.ylabel, yscale="log" if benchmark.y_log else "linear")
    axes.legend()
    if folder:
        figure.savefig(folder / f"{benchmark.plot_name}.png")
    if should_show:
        pyplot.show()
    pyplot.close(figure)
