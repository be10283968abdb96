"""The object that a launch returns, and `triton.compile`, which makes one from a signature."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from .._torch.loading import EarlyCall
from ..backends.compiler import DEFAULT_OPTIONS, BaseBackend, GPUTarget
from ..backends.driver import CpuDriver
from ..runtime import driver
from ..runtime._hooks import LaunchMetadata, launch_enter_hook, launch_exit_hook
from ._signature import ASTSource as ASTSource

if TYPE_CHECKING:
    from ..runtime.jit import JITFunction

# The switches of a tilec_call: each one's bit, its option, and that option's value when the bit is set.
_SWITCHES = (
    (1, "debug", True),
    (2, "enable_fp_fusion", False),
    (4, "reorder_sums", True),
    (8, "launch_cooperative_grid", True),
    (16, "launch_pdl", True),
)


class Variant(NamedTuple):
    """A tilec_variant, the kernel that owns it, and the rest of the call that it was compiled for."""

    kernel: _core.Kernel
    address: int
    target: str
    num_warps: int
    num_stages: int
    num_ctas: int
    registers: int
    spilled_bytes: int
    shared_bytes: int
    max_registers: int
    switches: int


class KernelMetadata(NamedTuple):
    name: str
    target: GPUTarget
    num_warps: int
    num_stages: int
    num_ctas: int
    shared: int
    maxnreg: int | None
    debug: bool
    enable_fp_fusion: bool
    reorder_sums: bool
    launch_cooperative_grid: bool
    launch_pdl: bool


class Stages(Mapping[str, str]):
    """A variant's text at each stage, made on demand: "source" and "ir", then "c", or a GPU's three."""

    FORMATS = {"source": 0, "ir": 1, "thread_ir": 2, "c": 3, "ptx": 4, "layout_ir": 5}  # tilec_format

    def __init__(self, target: str, emit: Callable[[int], str]) -> None:
        self.target, self.emit = target, emit
        last = (
            ["layout_ir", "thread_ir", "ptx"]
            if target.startswith(("sim", "sm_"))
            else []
            if target == "interp"
            else ["c"]
        )
        self.names = ["source", "ir", *last]

    def __getitem__(self, name: str) -> str:
        if name not in self.names:
            raise KeyError(f"tilec has no stage {name!r} for {self.target}, only {', '.join(self.names)}")
        return self.emit(self.FORMATS[name])

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class CompiledKernel:
    """A kernel with its constants and options fixed. `compiled[grid](*args)` launches it again.

    Such a launch picks its variant from its own arguments, so it is right for any alignment or overlap.
    """

    function = module = None  # Triton's handles of the loaded code
    n_regs: int | None = None  # None until it is loaded
    n_spills: int | None = None
    writes: tuple[str, ...] | None = None  # the parameters that the kernel may write through

    def __init__(self, src: ASTSource, target: str, options: dict[str, Any]) -> None:
        self.src, self.name, self.options = src, src.name, options
        self._keywords = src.extras | {
            name: value
            for name, value in options.items()
            if value != DEFAULT_OPTIONS[name] and name not in src.fn.arg_names
        }
        self.asm = Stages(target, partial(src.emit, self._keywords | {"_target": target}))
        is_cuda = target.startswith("sm_")
        described = (
            GPUTarget("cuda", int(target[3:].rstrip("af")), 32) if is_cuda else GPUTarget("cpu", target, 0)
        )
        self.metadata = KernelMetadata(self.name, described, shared=0, **options)
        self._load: Callable[[], Any] = partial(src.load, self._keywords, described.backend)

    @classmethod
    def of_variant(cls, variant: Variant, arguments: dict[str, Any], writes: list[str]) -> CompiledKernel:
        options: dict[str, Any] = {
            name: getattr(variant, name) for name in ("num_warps", "num_stages", "num_ctas")
        }
        options["maxnreg"] = variant.max_registers or None
        options |= {name: bool(variant.switches & bit) == when_set for bit, name, when_set in _SWITCHES}
        compiled = cls(ASTSource.of_call(variant.kernel.function, arguments), variant.target, options)
        compiled.asm.emit = lambda format: variant.kernel.emit_variant(format, variant.address)
        compiled.n_regs, compiled.n_spills = variant.registers, variant.spilled_bytes // 4
        compiled.metadata = compiled.metadata._replace(shared=variant.shared_bytes)
        compiled.writes = tuple(writes)
        return compiled

    @property
    def packed_metadata(self) -> tuple[int, int, int]:
        return self.metadata.num_warps, self.metadata.num_ctas, self.metadata.shared

    @cached_property
    def hash(self) -> str:
        import hashlib

        return hashlib.sha256(
            f"tilec {_core.VERSION} {self.src.hash()} {self.asm.target} {self.options}".encode()
        ).hexdigest()

    def _init_handles(self) -> None:
        """Loads the code, if no launch has, and so learns what resources it uses."""
        vars(self).pop("run", None)  # PyTorch sets it to None before pickling
        if self.writes is None:
            loaded = self._load()
            self.n_regs, self.n_spills, self.writes = loaded.n_regs, loaded.n_spills, loaded.writes
            self.metadata = loaded.metadata

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return partial(self._launch, grid)

    def run(self, x: int, y: int, z: int, stream: int | None, *rest: Any) -> None:
        """Launches as Triton's launcher is called: five values that tilec has no use for precede the arguments."""
        self._launch((x, y, z), *rest[5:], stream=stream)

    def _launch(self, grid: Any, *args: Any, stream: int | None = None) -> None:
        function = self.src.launched
        args = self.src.complete(args)
        if launch_enter_hook or launch_exit_hook:
            self._launch_with_hooks(grid, args, self._keywords | {"_stream": stream})
        else:
            function._kernel.bind(grid)(*args, _stream=stream, **self._keywords)

    def launch_metadata(self, grid: Any, stream: int | None, *args: Any) -> LaunchMetadata:
        """What the launch hooks are told."""
        function: JITFunction[Any] = self.src.fn
        describe = function.launch_metadata or (lambda *_: {})
        data = {"name": self.name, "function": self.function, "stream": stream}
        return LaunchMetadata(
            data, lambda: describe(grid, self.metadata, dict(zip(function.arg_names, args)))
        )

    def _launch_with_hooks(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CompiledKernel:
        function = self.src.launched
        named = function._defaults() | dict(zip(function.arg_names, args), **kwargs)
        grid = grid(named) if callable(grid) else grid
        stream = kwargs.get("_stream") or driver.get_active().get_current_stream()
        metadata = self.launch_metadata(grid, stream, *(named[name] for name in function.arg_names))
        launch_enter_hook(metadata)
        function._kernel.bind(grid)(*args, **kwargs)
        launch_exit_hook(metadata)
        return self


def max_shared_mem(device: int) -> int:
    return int(driver.get_active().utils.get_device_properties(device)["max_shared_mem"])


def make_backend(target: GPUTarget) -> BaseBackend:
    return BaseBackend(target)


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: dict[str, Any] | None = None
) -> CompiledKernel:
    """Compiles a kernel for the types that `src` gives. For a GPU it stops at PTX, and so needs no GPU."""
    if not isinstance(src, ASTSource):
        raise TypeError("tilec compiles an ASTSource; it cannot read files of Triton's own IR")
    target = target or driver.get_active().get_current_target()
    known = vars(make_backend(target).parse_options(options or {}))
    if target.backend == "cuda":
        compiled = CompiledKernel(src, f"sm_{target.arch}", known)
        compiled.asm["ptx"]  # a kernel that does not compile fails here
        compiled._load = EarlyCall(compiled._load)
    elif target.backend == "cpu":
        compiled = CompiledKernel(src, str(CpuDriver().get_current_target().arch), known)
        compiled._init_handles()
    else:
        raise ValueError(f"tilec compiles for 'cpu' and 'cuda', not for {target.backend!r}")
    return compiled
