"""Draws docs/performance.svg from the first table of docs/performance.md.

python bench/chart.py
"""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
PANELS = {
    "H100, over Triton": "H100: speed over Triton 3.6",
    "Zen 4, over PyTorch": "Two Zen 4 cores: speed over PyTorch",
}


def read_table():
    lines = (DOCS / "performance.md").read_text().splitlines()
    first = next(i for i, line in enumerate(lines) if line.startswith("| Workload"))
    header, _, *rows = [line.strip("| ").split(" | ") for line in lines[first : lines.index("", first)]]
    return [dict(zip(header, row, strict=True)) for row in rows if row[0].startswith("`")]


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilec", "font.size": 9})
    rows = read_table()
    names = [row["Workload"].strip("`") for row in rows]
    figure, axes = plt.subplots(1, len(PANELS), figsize=(9, 5.5), sharey=True, layout="constrained")
    for axis, (column, title) in zip(axes, PANELS.items(), strict=True):
        ratios = [float(row[column]) for row in rows]
        bars = axis.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#3b6ea5")
        axis.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.set(title=title, xscale="log", xlim=(0.6, 1.8 * max(ratios)))
        axis.set_xticks(ticks := [tick for tick in (1, 2, 4, 8, 16) if tick < max(ratios)], map(str, ticks))
        axis.minorticks_off()
    axes[0].invert_yaxis()
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
