"""A launch as JSON, from which `JITFunction.preload` compiles the same variant in another process."""

from __future__ import annotations

import json
from typing import Any

from ..errors import ArgumentError
from ..language._types import constexpr, dtype, parse_type
from ._tensors import MockTensor, address_of
from .jit import JITFunction, mangle_type

ALIGNMENT = 16


def describe(function: JITFunction[Any], arguments: dict[str, Any], options: dict[str, Any]) -> str | None:
    """None if a constant, such as a function, has no spelling outside this process."""
    try:
        spelt = {name: _spell(value) for name, value in arguments.items()}
        return json.dumps({"name": repr(function), "arguments": spelt, "options": options})
    except TypeError:
        return None


def keywords_of(function: JITFunction[Any], text: str) -> dict[str, Any]:
    """The described launch, with stand-ins for its tensors."""
    launch = json.loads(text)
    if launch["name"] != repr(function):
        raise ArgumentError(f"{function!r} cannot preload a launch of {launch['name']}")
    return dict(launch["options"], **{name: _read(value) for name, value in launch["arguments"].items()})


def _spell(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return [_spell(item) for item in value]
    if isinstance(value, constexpr):
        return {"constant": _spell(value.value)}
    if isinstance(value, dtype):
        return {"dtype": value.mangle()}
    if hasattr(value, "block_shape"):
        return {"descriptor": {name: _spell(field) for name, field in vars(value).items()}}
    if hasattr(value, "data_ptr") or getattr(value, "ndim", 0) > 0:
        is_on_gpu = str(getattr(value, "device", "")).startswith("cuda")
        return {"tensor": [mangle_type(value)[1:], address_of(value) % ALIGNMENT, is_on_gpu]}
    return value


def _read(spelt: Any) -> Any:
    match spelt:
        case [*items]:
            return tuple(map(_read, items))
        case {"constant": value}:
            return constexpr(_read(value))
        case {"dtype": name}:
            return parse_type(name)
        case {"descriptor": fields}:
            from ..tools.tensor_descriptor import TensorDescriptor

            return TensorDescriptor(**{name: _read(field) for name, field in fields.items()})
        case {"tensor": [element, misalignment, is_on_gpu]}:
            tensor = MockTensor(parse_type(element), device="cuda" if is_on_gpu else "cpu")
            tensor._address += misalignment
            return tensor
    return spelt
