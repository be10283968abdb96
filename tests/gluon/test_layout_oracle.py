"""Reproduces the answers in layouts.json, which Triton 3.6.0 computed.

LAYOUT_ORACLE names another file of that format.

Each question is put inside a kernel, which is compiled but not run.
"""

import json
import os
import re
from pathlib import Path

import pytest
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

CASES = json.loads(
    Path(os.environ.get("LAYOUT_ORACLE", Path(__file__).with_name("layouts.json"))).read_text()
)["cases"]
FIELDS_OF_BASES = {
    "reg": "reg_bases",
    "lane": "lane_bases",
    "warp": "warp_bases",
    "offset": "offset_bases",
    "block": "block_bases",
}
answers = []


def make_layout(fields):
    name = fields["class"]
    keywords = {
        key: make_layout(value) if key == "parent" else value
        for key, value in fields.items()
        if key != "class"
    }
    return getattr(blackwell if name.startswith("TensorMemory") else gl, name)(**keywords)


@gluon.constexpr_function
def answer(*values):
    answers[:] = values


def ask(kernel, case, *arguments):
    options = {"num_warps": case.get("num_warps", 4), "num_ctas": case.get("num_ctas", 1)}
    gluon.jit(kernel).warmup(
        *arguments, grid=(1,), _target="interp", **options
    )  # a new kernel, so that it is evaluated
    return answers


@gluon.jit
def fitted(x):
    """`to_linear_layout` leaves a linear layout as it is, but a reshape fits it."""
    layout: gl.constexpr = x.type.layout
    if isinstance(layout, gl.DistributedLinearLayout):
        return x.reshape(x.shape).type.layout
    else:
        return gl.to_linear_layout(layout, x.shape)


def check_bases(linear, expected):
    wanted = {key: expected[key] for key in FIELDS_OF_BASES if key in expected}
    assert {key: getattr(linear, FIELDS_OF_BASES[key]) for key in wanted} == wanted


def check_layout(layout, expected):
    if list(expected) == ["class"]:
        assert type(layout).__name__ == expected["class"]
    else:
        assert layout == make_layout(expected)


def check_linear(case):
    def kernel(layout: gl.constexpr, shape: gl.constexpr):
        if isinstance(layout, gl.DistributedLinearLayout):
            answer(fitted(gl.zeros(shape, gl.int32, layout)))
        else:
            answer(gl.to_linear_layout(layout, shape))

    (linear,) = ask(kernel, case, make_layout(case["layout"]), case["shape"])
    if "layout" in case["expect"]:
        check_layout(linear, case["expect"]["layout"])
    check_bases(linear, case["expect"])


def check_coalesced(case):
    """The back end makes this choice, so it is read from the IR, where a basis is an element's row-major
    position."""

    @gluon.jit
    def kernel(source, target, shape: gl.constexpr, strides: gl.constexpr):
        at = gl.arange(0, shape[0])[:, None] * strides[0] + gl.arange(0, shape[1])[None, :] * strides[1]
        at = gl.set_auto_layout(at, gl.CoalescedLayout())
        gl.store(target + at, gl.load(source + at))

    source, target = (triton.MockTensor(gl.dtype(f"int{case['bitwidth']}")) for _ in range(2))
    compiled = kernel.warmup(
        source, target, case["shape"], case["strides"], grid=(1,), num_warps=case["num_warps"], _target="sim"
    )
    chosen = re.search(r"store (%\d+)", text := compiled.asm["layout_ir"])[1]
    found = re.search(chosen + r" = .*<registers(.*), lanes(.*), warps(.*)>", text).groups()
    registers, lanes, warps = (
        [list(divmod(int(basis), case["shape"][1])) for basis in bases.split()] for bases in found
    )
    expected = case["expect"]
    assert (sorted(registers), lanes, warps) == (sorted(expected["reg"]), expected["lane"], expected["warp"])


def check_bank_conflicts(case):
    def kernel(layout: gl.constexpr, shared: gl.constexpr, shape: gl.constexpr, dtype: gl.constexpr):
        memory: gl.constexpr = gl.shared_memory_descriptor_type(dtype, shape, shared, shape)
        answer(gl.bank_conflicts(gl.distributed_type(dtype, shape, layout), memory))

    layouts = make_layout(case["layout"]), make_layout(case["shared"])
    assert ask(kernel, case, *layouts, case["shape"], gl.dtype(f"int{case['bitwidth']}")) == [case["expect"]]


def check_tmem(case):
    arguments = (
        getattr(gl, case["dtype"]),
        case["shape"],
        make_layout(case["layout"]),
        case.get("num_warps", 4),
    )
    check_bases(
        blackwell.get_tmem_reg_layout(*arguments, case["instr_variant"], case.get("cga_layout", ())),
        case["expect"],
    )


@gluon.jit
def transform(x, op: gl.constexpr, arg: gl.constexpr):
    if op == "join":
        return gl.join(x, x)
    elif op == "split":
        return gl.split(x)[0]
    elif op == "reduce":
        return gl.sum(x, arg)
    elif op == "fp4_to_fp":
        return gl.fp4_to_fp(x, gl.bfloat16, arg)
    else:
        return getattr(x, op)(arg)


def check_op(case):
    def on_tensor(layout: gl.constexpr, shape: gl.constexpr, op: gl.constexpr, arg: gl.constexpr):
        result = transform(gl.zeros(shape, gl.int8, layout), op, arg)
        answer(result.shape, result.type.layout, fitted(result))

    def on_memory(layout: gl.constexpr, shape: gl.constexpr, op: gl.constexpr, arg: gl.constexpr):
        dtype: gl.constexpr = gl.dtype(f"int{getattr(layout, 'element_bitwidth', 8)}")
        result = transform(gl.allocate_shared_memory(dtype, shape, layout), op, arg)
        answer(result.shape, result.layout, gl.to_linear_layout(result.layout, result.shape))

    kernel = on_memory if case["op"].startswith("memdesc_") else on_tensor
    arguments = (
        make_layout(case["layout"]),
        case["shape"],
        case["op"].removeprefix("memdesc_"),
        case.get("arg"),
    )
    shape, layout, linear = ask(kernel, case, *arguments)
    assert list(shape) == case["expect"].get("shape")
    check_layout(layout, case["expect"]["layout"])
    check_bases(linear, case["expect"])


def check_trivial(case):
    def kernel(layout: gl.constexpr, to: gl.constexpr, shape: gl.constexpr):
        gl.convert_layout(gl.zeros(shape, gl.int32, layout), to, assert_trivial=True)

    arguments = make_layout(case["layout"]), make_layout(case["to"]), case["shape"]
    if case["expect"]:
        ask(kernel, case, *arguments)
    else:
        with pytest.raises(triton.CompilationError, match="not trivial"):
            ask(kernel, case, *arguments)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_answer(case):
    check = globals()[f"check_{case['kind']}"]
    if isinstance(case["expect"], dict) and "error" in case["expect"]:
        with pytest.raises(ValueError if case["kind"] == "tmem" else triton.CompilationError):
            check(case)
    else:
        check(case)


def test_fp4_keeps_blocked_only_along_a_threads_neighbours():
    def unpacked(axis):
        def kernel(axis: gl.constexpr):
            x = gl.zeros([16, 32], gl.int8, gl.BlockedLayout([8, 1], [2, 16], [4, 1], [1, 0]))
            answer(gl.fp4_to_fp(x, gl.bfloat16, axis).type.layout)

        return ask(kernel, {}, axis)[0]

    assert unpacked(0) == gl.BlockedLayout([16, 1], [2, 16], [4, 1], [1, 0])
    assert isinstance(unpacked(1), gl.DistributedLinearLayout)


def test_join_does_not_return_to_a_parent_with_copies_in_registers():
    def kernel():
        parent: gl.constexpr = gl.BlockedLayout([2, 4], [2, 16], [4, 1], [0, 1])
        x = gl.zeros([64], gl.int8, gl.SliceLayout(1, parent))
        answer(gl.join(x, x).type.layout)

    (joined,) = ask(kernel, {})
    assert [0, 0] not in joined.reg_bases
