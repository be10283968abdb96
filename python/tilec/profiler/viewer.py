"""Reads and prints the profiler's files."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any, NamedTuple

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_FACTORS = {"": 1, "g": 1e9, "t": 1e12}


class Tree(NamedTuple):
    name: str
    totals: Counter[str]  # with those of all below it
    children: list[Tree]

    def value(self, metric: str) -> float:
        """`time/UNIT`, `avg_time/UNIT`, a rate such as `tflop16/s` or `gbyte/s`, or a recorded metric's sum."""
        seconds = self.totals["time (ns)"] * 1e-9
        if found := re.fullmatch(r"(avg_)?time/([mun]?s)", metric):
            return seconds / _SECONDS[found[2]] / (max(self.totals["count"], 1) if found[1] else 1)
        if found := re.fullmatch(r"([gt]?)(flop|byte)(\d*)/s", metric):
            amount = self.totals[f"{found[2]}s{found[3]}"] / _FACTORS[found[1]]
            return amount / seconds if seconds else float("nan")
        return self.totals[metric]


def _read_tree(node: dict[str, Any]) -> Tree:
    tree = Tree(node["frame"]["name"], Counter(node["metrics"]), [*map(_read_tree, node["children"])])
    for child in tree.children:
        tree.totals.update(child.totals)
    return tree


def parse(metrics: list[str], filename: str) -> tuple[Tree, list[str]]:
    with open(filename, encoding="utf-8") as file:
        return _read_tree(json.load(file)[0]), metrics


def print_tree(tree: Tree, metrics: list[str], depth: int = 100, _indent: str = "") -> None:
    print(_indent + " ".join(f"{tree.value(metric):.3f}" for metric in metrics), tree.name)
    for child in sorted(tree.children, key=lambda child: child.name) if depth > 0 else ():
        print_tree(child, metrics, depth - 1, _indent + "    ")
