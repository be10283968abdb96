"""Runs programs through tilec in a child process, so that a crash or a hang is a finding and not the end."""

import contextlib
import ctypes
import linecache
import mmap
import multiprocessing
import os
import re
import tempfile
import types
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gpu_support import GpuView
from program import is_float

import tilec
import tilec.language

LARGE_BYTES = 9 << 20
MAX_PTX_BYTES = 200_000  # the driver would take many seconds over more
MARGIN, FILLER = 64, 0xA5
UNOPTIMISED = "-O0"  # after the name of a CPU target
QUICK_CC = str(Path(__file__).with_name("quick_cc"))


class Failure(NamedTuple):
    kind: str  # stays the same while a program shrinks
    details: str = ""


TOO_LARGE = Failure("too large")  # for the target, which said so


class Arena:
    """Room for one allocation, with a page after it that faults when touched."""

    def __init__(self):
        self.bytes = np.frombuffer(mmap.mmap(-1, LARGE_BYTES + mmap.PAGESIZE), np.uint8)[:LARGE_BYTES]
        fence = ctypes.c_void_p(self.bytes.ctypes.data + LARGE_BYTES)
        assert ctypes.CDLL(None).mprotect(fence, mmap.PAGESIZE, 0) == 0

    def place(self, contents, is_large):
        """Returns the tensor, and the bytes to check afterwards: its own, with margins."""
        begin = MARGIN if is_large else (LARGE_BYTES - contents.nbytes) // 16 * 16
        window = self.bytes[begin - MARGIN : begin + contents.nbytes + MARGIN]
        window[:] = FILLER
        tensor = self.bytes[begin:].view(contents.dtype)
        tensor[: len(contents)] = contents
        return tensor if is_large else tensor[: len(contents)], window


class Gpu:
    """The driver's own calls, since PyTorch takes seconds to start."""

    def __init__(self):
        self.driver, self.buffers, context = ctypes.CDLL("libcuda.so.1"), {}, ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} gave CUDA error {status}")

    def buffer(self, index):
        if index not in self.buffers:
            self.buffers[index] = ctypes.c_uint64()
            self.call("cuMemAlloc_v2", ctypes.byref(self.buffers[index]), ctypes.c_size_t(4 << 20))
        return self.buffers[index]

    def send(self, index, window):
        self.call("cuMemcpyHtoD_v2", self.buffer(index), window.ctypes, ctypes.c_size_t(window.nbytes))

    def fetch(self, index, window):
        self.call("cuMemcpyDtoH_v2", window.ctypes, self.buffer(index), ctypes.c_size_t(window.nbytes))


def load_kernel(source):
    """Its name comes from its text, so that many kernels can share a C file."""
    path, name = "<random program>", f"kernel{zlib.crc32(source.encode())}"
    source = source.replace("def kernel(", f"def {name}(")
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    module = types.ModuleType("random_program")
    module.triton, module.tl = tilec, tilec.language
    exec(compile(source, path, "exec"), vars(module))
    return getattr(module, name)


def compare(program, index, window, expected):
    """NaN equals NaN, and the two zeros are equal: nothing says which one an operation gives."""
    names = [
        name for name, value in program.arguments.items() if isinstance(value, tuple) and value[0] == index
    ]
    if (window[:MARGIN] != FILLER).any() or (window[MARGIN + expected.nbytes :] != FILLER).any():
        return Failure("wrong", f"memory beside {names} was written")
    actual = window[MARGIN : MARGIN + expected.nbytes].view(expected.dtype)
    if actual.tobytes() == expected.tobytes():
        return None
    if expected.dtype == bool:
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    with np.errstate(all="ignore"):
        wrong = (actual != expected) & ~(
            (actual != actual) & (expected != expected) & is_float(expected.dtype)
        )
    places = np.flatnonzero(wrong)
    few = places[:6]
    details = f"{len(places)} elements of {names}: at {few} got {actual[few]}, not {expected[few]}"
    return Failure("wrong", details) if len(places) else None


def joined(texts):
    """One C file of many kernels for one target. Each starts with the same definitions, up to an empty line."""
    parts = [text.partition("\n\n") for text in texts]
    return "\n".join([*{start for start, _, _ in parts}, *(function for _, _, function in parts)])


class Child:
    def __init__(self, folder):
        self.arenas, self.gpu, self.compiler = [], None, os.environ.get("TILEC_CC", "")
        self.batch, self.prepared = Path(folder), []

    def place(self, program, expected, on_gpu=False):
        """Returns the launch's arguments, and each allocation's tensor and window."""
        self.gpu = self.gpu or (Gpu() if on_gpu else None)
        self.arenas += [Arena() for _ in expected[len(self.arenas) :]]
        placed = [
            self.arenas[i].place(program.contents(i)[: len(final)], program.is_large and not on_gpu)
            for i, final in enumerate(expected)
        ]

        def argument(value):
            if not isinstance(value, tuple):
                return value
            index, offset = value
            tensor = placed[index][0][offset:]
            return (
                GpuView(tensor, self.gpu.buffer(index).value + MARGIN + offset * tensor.itemsize)
                if on_gpu
                else tensor
            )

        return [*map(argument, program.arguments.values())], placed

    def prepare(self, *launches):
        """Starting the C compiler costs more than a small kernel does, so `quick_cc` builds many at once."""
        self.prepared = [(program, target) for program, target, _ in launches]
        for path in self.batch.iterdir():
            path.unlink()
        for launch in launches:
            with contextlib.suppress(
                Exception
            ):  # nothing is built yet, and the next launch tells of any fault
                self.launch(*launch)
        (self.batch / "all").write_text(joined({path.read_text() for path in self.batch.iterdir()}))

    def launch(self, program, target, expected):
        is_batched = target.endswith(UNOPTIMISED)
        if is_batched and (program, target) not in self.prepared:
            self.prepare((program, target, expected))
        os.environ.update(TILEC_CC=QUICK_CC if is_batched else self.compiler, BATCH=str(self.batch))
        target = target.removesuffix(UNOPTIMISED)
        on_gpu = target.startswith(("cuda", "sm_"))
        arguments, placed = self.place(program, expected, on_gpu)
        for index, (_, window) in enumerate(placed * on_gpu):
            self.gpu.send(index, window)
        options = program.options | ({} if target == "cuda" else {"_target": target})
        kernel = load_kernel(program.source)
        if on_gpu:
            compiled = kernel.warmup(*arguments, grid=program.grid, **options | {"_target": "sim"})
            if len(compiled.asm["ptx"]) > MAX_PTX_BYTES:
                return TOO_LARGE
        kernel[program.grid](*arguments, **options)
        for index, (_, window) in enumerate(placed * on_gpu):
            self.gpu.fetch(index, window)
        failures = (compare(program, i, placed[i][1], final) for i, final in enumerate(expected))
        return next(filter(None, failures), None)

    def serve(self, pipe):
        pipe.send("ready")
        while request := pipe.recv():
            try:
                pipe.send(getattr(self, request[0])(*request[1:]))
            except tilec.OutOfResources:
                pipe.send(TOO_LARGE)
            except Exception as error:
                cause = re.sub(r"^.*?error: ", "", str(error).split("\n")[0])
                pipe.send(Failure(re.sub(r"\S*\d\S*", "#", cause)[:70], str(error)[:2000]))


class Launcher:
    def __init__(self, patience=100):
        self.patience = patience  # in seconds
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None
            self.folder.cleanup()

    def prepare(self, launches):
        """Tells of calls of `run` to come, for one unoptimised target, so that their C is built at once."""
        self.ask("prepare", *launches)

    def run(self, program, target, expected):
        """Returns a Failure, or None if the target gives what the model expects."""
        return self.ask("launch", program, target, expected)

    def ask(self, *request):
        if not self.process:
            self.folder = tempfile.TemporaryDirectory()
            self.pipe, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("spawn").Process(
                target=Child(self.folder.name).serve, args=[theirs], daemon=True
            )
            self.process.start()
            theirs.close()
            self.pipe.recv()  # starting does not count against a launch
        self.pipe.send(request)
        try:
            failure = self.pipe.recv() if self.pipe.poll(self.patience) else Failure("hang")
        except EOFError:
            self.process.join()
            failure = Failure("crash", f"exit code {self.process.exitcode}")
        if failure and (failure.kind in ("hang", "crash") or "CUDA" in failure.details):
            self.__exit__()
        return failure
