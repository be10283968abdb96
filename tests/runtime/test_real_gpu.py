"""What only a real driver can show: streams, graphs, threads and the tuner's events."""

import threading

import pytest
import triton
import triton.language as tl

pytestmark = [pytest.mark.backends("cuda"), pytest.mark.outside]


@pytest.fixture
def torch(backend):
    return pytest.importorskip("torch")


@triton.jit
def bump(x, n, STEP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + STEP, i < n)


def test_a_launch_goes_to_the_current_stream(torch):
    x = torch.zeros(1000, device="cuda")
    bump[(4,)](x, 1000, 1, 256)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.fill_(5)
        bump[(4,)](x, 1000, 1, 256)
        assert x.tolist() == [6] * 1000


def test_a_kernel_may_be_compiled_while_a_graph_is_captured(torch):
    x = torch.zeros(1000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        bump[(4,)](x, 1000, 17, 256)
    graph.replay()
    graph.replay()
    assert x.tolist() == [34] * 1000


@triton.jit
def total(out, x, n, BLOCK: tl.constexpr):
    sums = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, n, BLOCK):
        sums += tl.load(x + start + tl.arange(0, BLOCK))
    tl.store(out, tl.sum(sums))


def test_split_sums_share_a_graphs_scratch(torch):
    x, out = (
        torch.ones(1 << 22, dtype=torch.int32, device="cuda"),
        torch.zeros(2, dtype=torch.int32, device="cuda"),
    )
    for value in (2, 3):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            total[(1,)](out, x, len(x), 1024)
            total[(1,)](out[1:], x, len(x) // 2, 1024)
        x.fill_(value)
        graph.replay()
        assert out.tolist() == [value << 22, value << 21]


def test_a_thread_that_has_no_context_can_launch(torch):
    x = torch.zeros(1000, device="cuda")
    thread = threading.Thread(target=lambda: bump[(4,)](x, 1000, 3, 256))
    thread.start()
    thread.join()
    assert x.tolist() == [3] * 1000


def test_tuning_restores_and_times_every_candidate(torch, monkeypatch):
    monkeypatch.setenv("TILEC_TUNE", "again")
    configs = [triton.Config({"BLOCK": block}) for block in (32, 256, 1024)]
    tuned = triton.autotune(configs, key=["n"], restore_value=["x"])(bump)
    x = torch.zeros(1 << 24, device="cuda")
    tuned[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x), 2)
    assert (x == 2).all()
    assert all(0 < times[0] < float("inf") for times in tuned.configs_timings.values())


def test_a_variant_knows_its_registers(torch):
    assert 0 < bump[(1,)](torch.zeros(8, device="cuda"), 8, 1, 8).n_regs <= 255
