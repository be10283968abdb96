"""`torch.compile`: users' own kernels, and those that Inductor writes."""

import pickle

import pytest
import triton
import triton.language as tl

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.outside, pytest.mark.backends("cpu", "cuda")]

SCALE = tl.constexpr(3)


@triton.jit
def scaled(x):
    return SCALE * x


@triton.jit
def scale_and_count(x, unused, n, out, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, scaled(tl.load(x + at, mask=at < n)), mask=at < n)
    if count is not None:
        tl.atomic_add(count, 1)


@pytest.fixture
def inductor(tmp_path, monkeypatch):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with config.patch(cpu_backend="triton", compile_threads=1):
        yield
    torch.compiler.reset()


def test_pytorch_learns_exactly_what_is_written(device):
    from torch._higher_order_ops import triton_kernel_wrap

    tensor = torch.zeros(4, device=device)
    for count, expected in [(tensor, ["out", "count"]), (None, ["out"])]:
        arguments = {"x": tensor, "unused": tensor, "n": 4, "out": tensor, "count": count, "BLOCK": 4}
        if identify := getattr(triton_kernel_wrap, "identify_accessed_tensors", None):
            written = [each.name for each in identify(scale_and_count, arguments, {}).read_writes.writes]
        else:  # PyTorch 2.11
            written = triton_kernel_wrap.identify_mutated_tensors(scale_and_count, arguments, {})
        assert written == expected


def test_scalars_that_come_as_constants_are_no_arguments_and_hide_no_store(backend):
    """PyTorch 2.11 declares a kernel so."""
    signature = dict(x="*fp32", unused="*fp32", n="i32", out="*fp32", count="*fp32", BLOCK="constexpr")
    operations = []
    source = triton.compiler.ASTSource(scale_and_count, signature, {"n": 0, "BLOCK": 4})
    source.make_ir(None, None, None, None, None).walk(operations.append)
    arguments = operations[0].get_block().arguments
    stored = [arguments.index(each.operand) for each in operations if each.name == "tt.store"]
    assert (len(arguments), stored) == (4, [2, 3])


def test_own_kernel_among_generated_ones(device, inductor):
    def model(x, count):
        out = torch.empty_like(x)
        scale_and_count[(1,)](x.sin(), x, x.numel(), out, count, BLOCK=128)
        rows = out.t().softmax(1)
        return rows.cumsum(1), rows.var(0), rows.argmax(1)

    x, count = torch.randn(6, 20, device=device), torch.zeros(1, dtype=torch.int32, device=device)
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(x, count), model(x, count))
    assert count.item() == 2


def test_kernel_survives_the_trip_from_a_compile_worker(device):
    signature = {"x": "*fp32", "unused": "constexpr", "n": "i32", "out": "*fp32", "count": "constexpr"}
    source = triton.compiler.ASTSource(scale_and_count, signature, {"unused": 0, "count": None, "BLOCK": 4})
    target = triton.backends.backends["nvidia" if device == "cuda" else "cpu"].driver().get_current_target()
    compiled = pickle.loads(pickle.dumps(triton.compile(source, target)))
    x = torch.ones(4, device=device)
    compiled[(1, 1, 1)](x, 3, x)
    assert x.tolist() == [3, 3, 3, 1]
