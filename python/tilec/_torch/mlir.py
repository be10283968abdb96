"""Tells `torch.compile` which arguments a kernel writes.

PyTorch finds that out by having Triton build the kernel's MLIR and following the pointers of its stores. tilec
knows the answer, so it gives PyTorch the smallest module that says so: one function, which loads from each
argument and stores to those that the kernel may write. If a later PyTorch asks for more than is here, it
warns and assumes that every argument is written, which costs copies and is never wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..compiler import ASTSource

# `triton._C.libtriton.ir`
ir = SimpleNamespace(context=object, load_dialects=lambda context: None)


class BackendMethods:
    """The steps by which PyTorch gathers the arguments of `make_ir`, which needs none of them."""

    def load_dialects(self, context: object) -> None:
        pass

    def get_codegen_implementation(self, options: object) -> dict[str, object]:
        return {}

    def get_module_map(self) -> dict[str, object]:
        return {}

    def parse_attr(self, text: str) -> list[object]:
        return []


def native_specialize_impl(backend: object, argument: object, *flags: bool) -> tuple[None, None]:
    """Finds nothing special in any argument, so that the answer holds for all their values."""
    return None, None


def find_paths_if(
    items: Sequence[Any], accepts: Callable[[tuple[int, ...], Any], bool]
) -> list[tuple[int, ...]]:
    return [(index,) for index, item in enumerate(items) if accepts((index,), item)]


def get_iterable_path(items: Sequence[Any], path: tuple[int, ...]) -> Any:
    return items[path[0]]


class Entity:
    """A value, or the function's one region."""

    def id(self) -> int:
        return id(self)


class Block(Entity):
    def __init__(self) -> None:
        self.region = Entity()
        self.arguments: list[Entity] = []

    def get_parent(self) -> Entity:
        return self.region

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, index: int) -> Entity:
        return self.arguments[index]


class Operation(NamedTuple):
    """Has one operand, or for the function itself one region, and no result."""

    name: str
    block: Block | None = None
    operand: Entity | None = None
    region: Entity | None = None
    symbol: str = ""

    def get_name(self) -> str:
        return self.name

    def get_block(self) -> Block | None:
        return self.block

    def get_num_operands(self) -> int:
        return int(self.operand is not None)

    def get_operand(self, index: int) -> Entity | None:
        return self.operand

    def get_num_regions(self) -> int:
        return int(self.region is not None)

    def get_region(self, index: int) -> Entity | None:
        return self.region

    def get_num_results(self) -> int:
        return 0

    def get_str_attr(self, name: str) -> str:
        return self.symbol


class Module:
    def __init__(self, source: ASTSource) -> None:
        """PyTorch 2.11 gives every scalar as a constant, with a stand-in's value if it is symbolic. The answer
        must hold for any."""
        self.source = source
        names = source.fn.arg_names
        constants = {
            path: value
            for path, value in source.constants.items()
            if not isinstance(value, (int, float)) or source.signature[names[path[0]]] == "constexpr"
        }
        general = type(source)(source.fn, source.signature, constants, source.attrs)
        self.writes = general.load({"_target": "interp"}, "cpu").writes

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[Operation], None]) -> None:
        for operation in list(self._operations()):
            visit(operation)

    def _operations(self) -> Iterator[Operation]:
        """Inner ones first. As in Triton, constants are no arguments, and a descriptor is followed by its
        strides and sizes."""
        body = Block()
        for name, declared in self.source.signature.items():
            if declared == "constexpr" or (self.source.fn.arg_names.index(name),) in self.source.constants:
                continue
            body.arguments.append(argument := Entity())
            if "tensordesc" in declared:
                body.arguments += [Entity() for _ in range(2 * len(declared.split(",")))]
            yield Operation("tt.load", body, argument)
            if name in self.writes:
                yield Operation("tt.store", body, argument)
        yield Operation("tt.func", region=body.region, symbol=self.source.name)
