"""The core of Triton's Proton: a tree of scopes and kernel launches, with their times and metrics.

A scope's time runs from its start to its end on the current stream, so it includes other libraries' kernels, and any
time in which the GPU waited for the host. Without PyTorch on a GPU, it is the wall clock's.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..runtime._hooks import LaunchMetadata, launch_enter_hook, launch_exit_hook
from ..testing import _is_torch_on_gpu

__all__ = ["activate", "deactivate", "enter_scope", "exit_scope", "finalize", "scope", "start"]

_MOST_UNREAD = 4096  # spans, whose events take memory on the GPU


def _now() -> Any:
    if not _is_torch_on_gpu():
        return time.perf_counter_ns()
    import torch

    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def _nanoseconds(start: Any, end: Any) -> float:
    if isinstance(start, int):
        return end - start if isinstance(end, int) else time.perf_counter_ns() - start
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e6


class _Node:
    def __init__(self, name: str) -> None:
        self.name = name
        self.metrics: dict[str, float] = {}
        self.children: dict[str, _Node] = {}

    def add(self, metrics: Mapping[str, object]) -> None:
        for name, amount in metrics.items():
            if isinstance(amount, (int, float)):
                self.metrics[name] = self.metrics.get(name, 0) + amount

    def as_json(self) -> dict[str, Any]:
        """A node's own time leaves out its children's, as it does in Proton's files."""
        metrics = dict(self.metrics)
        if "time (ns)" in metrics:
            inside = sum(child.metrics.get("time (ns)", 0) for child in self.children.values())
            metrics["time (ns)"] = max(metrics["time (ns)"] - inside, 0)
        children = [child.as_json() for child in self.children.values()]
        return {"frame": {"name": self.name, "type": "function"}, "metrics": metrics, "children": children}


class _Session:
    def __init__(self, name: str, describes_launches: bool) -> None:
        self.name, self.describes_launches, self.is_active = name, describes_launches, True
        self.open: list[tuple[_Node, Any]] = [(_Node("ROOT"), None)]
        self.unread: list[tuple[_Node, Any, Any]] = []

    def enter(self, name: str, metrics: Mapping[str, object]) -> None:
        node = self.open[-1][0].children.setdefault(name, _Node(name))
        node.add({"count": 1, **metrics})
        self.open.append((node, _now()))

    def exit(self) -> None:
        if len(self.open) > 1:
            self.unread.append((*self.open.pop(), _now()))
        if len(self.unread) >= _MOST_UNREAD:
            self.read(_MOST_UNREAD // 2)

    def read(self, count: int) -> None:
        for node, begun, ended in self.unread[:count]:
            node.add({"time (ns)": _nanoseconds(begun, ended)})
        del self.unread[:count]


_sessions: dict[int, _Session] = {}  # Proton's functions take no handle


def _active() -> list[_Session]:
    return [session for session in _sessions.values() if session.is_active]


def _enter_launch(metadata: LaunchMetadata) -> None:
    for session in _active():
        described = metadata.get() if session.describes_launches else metadata.data
        metrics = {name: value for name, value in described.items() if name.startswith(("flops", "bytes"))}
        session.enter(described["name"], metrics)


def _exit_launch(metadata: LaunchMetadata) -> None:
    exit_scope()


def _switch(session: int | None, is_active: bool) -> None:
    for each in _sessions.values() if session is None else [_sessions[session]]:
        each.is_active = is_active
    for chain, hook in ((launch_enter_hook, _enter_launch), (launch_exit_hook, _exit_launch)):
        (chain.add if _active() else chain.remove)(hook)


def start(name: str | None = None, *, hook: str | None = None, **options: object) -> int:
    """Starts a session that `finalize` writes to NAME.hatchet. With `hook="triton"`, a launch has the name and the
    metrics that its kernel's `launch_metadata` gives."""
    for option, value in options.items():
        if (option, value) not in (("context", "shadow"), ("data", "tree")) and value is not None:
            raise NotImplementedError(f"tilec's profiler does not have {option}={value!r}")
    number = max(_sessions, default=-1) + 1
    _sessions[number] = _Session(name or "proton", hook == "triton")
    activate(number)
    return number


def activate(session: int | None = None) -> None:
    _switch(session, True)


def deactivate(session: int | None = None) -> None:
    _switch(session, False)


def finalize(session: int | None = None) -> None:
    deactivate(session)
    for number in list(_sessions) if session is None else [session]:
        ended = _sessions.pop(number)
        ended.read(len(ended.unread))
        with open(f"{ended.name}.hatchet", "w", encoding="utf-8") as file:
            json.dump([ended.open[0][0].as_json(), {}], file, indent=1)


def enter_scope(name: str, *, metrics: Mapping[str, object] | None = None) -> None:
    for session in _active():
        session.enter(name, metrics or {})


def exit_scope() -> None:
    for session in _active():
        session.exit()


@contextmanager
def scope(name: str, metrics: Mapping[str, object] | None = None) -> Iterator[None]:
    """Also a decorator."""
    enter_scope(name, metrics=metrics)
    try:
        yield
    finally:
        exit_scope()
