"""PyTorch's tensors and `torch.library`."""

import pytest
import triton
import triton.language as tl

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.outside, pytest.mark.backends("cpu", "cuda")]


@triton.jit
def double(out, x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n).to(tl.float32), mask=at < n)


tuned_double = triton.autotune([triton.Config({"BLOCK": block}) for block in (32, 64)], ["n"])(double)


@torch.library.triton_op("tilec_tests::doubled", mutates_args={})
def doubled(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    torch.library.wrap_triton(tuned_double)[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](
        out, x, len(x)
    )
    return out


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_element_types_and_offset_views(device, dtype):
    x = torch.arange(7.0, device=device).to(getattr(torch, dtype))[3:]
    out = torch.nn.Parameter(torch.zeros(4, device=device))
    double[(1,)](out, x, 4, BLOCK=4)
    assert out.tolist() == (2 * x.float()).tolist()


def test_triton_op(device):
    x = torch.randn(100, device=device)
    assert torch.equal(doubled(x), 2 * x)


def test_warmup_takes_dtypes(device):
    assert double.warmup(torch.float32, torch.bfloat16, 5, BLOCK=8, grid=(1,)).src.signature["x"] == "*bf16"


def test_tensors_that_kernels_cannot_use(device):
    out = torch.zeros(4, device=device)
    with pytest.raises(triton.ArgumentError, match="'x' of double"):
        double[(1,)](out, torch.zeros(4, device="meta"), 4, BLOCK=4)
    with pytest.raises(triton.ArgumentError, match="'x' has elements of type torch.complex64"):
        double[(1,)](out, out.to(torch.complex64), 4, BLOCK=4)


@pytest.mark.backends("cuda")
def test_host_memory_on_a_gpu_must_be_pinned(device):
    x, out = torch.ones(4), torch.zeros(4, device=device)
    with pytest.raises(triton.ArgumentError, match="'x'"):
        double[(1,)](out, x, 4, BLOCK=4)
    double[(1,)](out, pinned := x.pin_memory(), 4, BLOCK=4)
    assert out.tolist() == (2 * pinned).tolist()


@pytest.mark.backends("cuda")
def test_launch_joins_the_current_stream_and_its_graph(device):
    x, graph = torch.ones(4, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        double[(1,)](x, x, 4, BLOCK=4)
    for _ in range(3):
        graph.replay()
    assert x.tolist() == [8] * 4
