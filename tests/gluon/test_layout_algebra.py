"""Properties of layouts, on random ones: no operation on shapes moves an element to another thread or
address."""

import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def factors(draw, bits, count):
    """`count` powers of two whose product is 2^bits."""
    axes = draw(st.lists(st.integers(0, count - 1), min_size=bits, max_size=bits))
    return [1 << axes.count(axis) for axis in range(count)]


@st.composite
def distributed(draw, rank):
    kind = draw(st.sampled_from(["blocked", "blocked", "slice"] + ["mma", "operand"] * (rank == 2)))
    if kind == "slice" and rank < 4:
        return gl.SliceLayout(draw(st.integers(0, rank)), draw(distributed(rank + 1)))
    if kind in ("mma", "operand"):
        mma = gl.NVMMADistributedLayout([2, 0], draw(factors(2, 2)), [16, 8])
        return (
            mma
            if kind == "mma"
            else gl.DotOperandLayout(draw(st.integers(0, 1)), mma, draw(st.sampled_from([1, 2, 4])))
        )
    sizes = [draw(factors(bits, rank)) for bits in (draw(st.integers(0, 3)), 5, 2)]
    return gl.BlockedLayout(*sizes, draw(st.permutations(range(rank))))


@st.composite
def problems(draw, layouts):
    """A layout, a shape, an order of its axes, and another shape of as many elements."""
    rank, bits = draw(st.integers(1, 3)), draw(st.integers(1, 10))
    other = draw(factors(bits, draw(st.integers(1, 3))))
    return draw(layouts(rank)), draw(factors(bits, rank)), draw(st.permutations(range(rank))), other


def swizzled(rank):
    size = st.sampled_from([1, 2, 4, 8])
    return st.builds(gl.SwizzledSharedLayout, size, size, size, st.permutations(range(rank)))


def holdings(linear, names):
    """The element that `names` of tiles hold at each hardware index.

    The last axis is the register, or offset."""
    bases = [
        basis
        for field in ("offset", "reg", "lane", "warp")
        for basis in getattr(linear, f"{field}_bases", [])
    ]
    coordinates = np.zeros((1, names.ndim), int)
    for basis in bases:
        coordinates = np.concatenate([coordinates, coordinates ^ basis])
    held = names[tuple(coordinates.T)]
    return (
        held.tolist()
        if hasattr(linear, "offset_bases")
        else [set(thread) for thread in held.reshape(128, -1)]
    )


def linear_forms(kernel, *arguments):
    found = []

    @gluon.constexpr_function
    def note(layout):
        found.append(layout)

    gluon.jit(kernel).warmup(note, *arguments, grid=(1,), _target="interp")
    return found


@quickly
@given(problems(distributed))
def test_tensors_stay_in_their_threads(problem):
    def kernel(
        note: gl.constexpr,
        layout: gl.constexpr,
        shape: gl.constexpr,
        order: gl.constexpr,
        other: gl.constexpr,
    ):
        x = gl.zeros(shape, gl.int32, layout)
        tiles = x, x.permute(order), x.reshape(other), gl.join(x, x), gl.join(x, x).split()[1]
        for i in gl.static_range(len(tiles)):
            note(gl.to_linear_layout(tiles[i].type.layout, tiles[i].shape))

    _, shape, order, other = problem
    names = np.arange(np.prod(shape)).reshape(shape)
    moved = names, names.transpose(order), names.reshape(other), np.stack([names, names], -1), names
    original, *derived = map(holdings, linear_forms(kernel, *problem), moved)
    assert functools.reduce(operator.or_, original) == set(names.flat)
    assert all(each == original for each in derived)


@quickly
@given(problems(swizzled))
def test_views_keep_every_address(problem):
    def kernel(
        note: gl.constexpr,
        layout: gl.constexpr,
        shape: gl.constexpr,
        order: gl.constexpr,
        other: gl.constexpr,
    ):
        memory = gl.allocate_shared_memory(gl.int32, shape, layout)
        views = memory, memory.permute(order), memory.permute(order).reshape(other)
        for i in gl.static_range(len(views)):
            note(gl.to_linear_layout(views[i].layout, views[i].shape))

    _, shape, order, other = problem
    names = np.arange(np.prod(shape)).reshape(shape)
    moved = names, names.transpose(order), names.transpose(order).reshape(other)
    original, *derived = map(holdings, linear_forms(kernel, *problem), moved)
    assert sorted(original) == list(names.flat)
    assert all(each == original for each in derived)


@quickly
@given(st.data())
def test_any_conversion_keeps_the_values(data):
    @gluon.jit
    def kernel(
        out,
        shape: gl.constexpr,
        source: gl.constexpr,
        shared: gl.constexpr,
        middle: gl.constexpr,
        target: gl.constexpr,
    ):
        memory = gl.allocate_shared_memory(gl.int32, shape, shared, numbered(shape, source))
        gl.store(out + numbered(shape, target), gl.convert_layout(memory.load(middle), target))

    @gluon.jit
    def numbered(shape, layout: gl.constexpr):
        return gl.set_auto_layout(gl.arange(0, gl.block_type(gl.int32, shape).numel).reshape(shape), layout)

    source, shape, _, _ = data.draw(problems(distributed))
    layouts = [data.draw(layouts(len(shape))) for layouts in (swizzled, distributed, distributed)]
    out = np.full(np.prod(shape), -1, np.int32)
    kernel[(1,)](out, shape, source, *layouts)
    np.testing.assert_array_equal(out, np.arange(out.size))


@quickly
@given(st.data())
def test_a_conversion_within_a_warp_keeps_the_values_of_any_width(data):
    @gluon.jit
    def kernel(out, x, source: gl.constexpr, target: gl.constexpr):
        tile = gl.convert_layout(gl.load(x + gl.arange(0, 512, layout=source)), target)
        gl.store(out + gl.arange(0, 512, layout=target), tile)

    def layout(bases):
        return gl.DistributedLinearLayout(
            [[b] for b in bases[:3]], [[b] for b in bases[3:8]], [[256]], [], [512]
        )

    source = [*data.draw(st.permutations([1 << bit for bit in range(8)]))]
    target, places = source.copy(), st.integers(0, 7)
    for i, j in data.draw(st.lists(st.tuples(places, places), min_size=1, max_size=3)):
        target[i], target[j] = target[j], target[i]
    x = np.random.default_rng(0).integers(0, 1 << 40, 512).astype(data.draw(st.sampled_from("bhiq")))
    out = np.zeros_like(x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEC_BACKEND", "sim")
        kernel[(1,)](out, x, layout(source), layout(target), num_warps=2)
    np.testing.assert_array_equal(out, x)
