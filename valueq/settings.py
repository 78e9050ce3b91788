"""Types for settings. A part annotates its arguments with these, and building checks them."""

import inspect
import pkgutil
from annotationlib import Format, ForwardRef
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta

from valueq.errors import UsageError

LARGEST_COUNT = 10**12
LARGEST_NUMBER = 1e30

Count = Annotated[int, Meta(ge=1, le=LARGEST_COUNT, description="a whole number from 1 to 1e12")]
CountOrZero = Annotated[
    int, Meta(ge=0, le=LARGEST_COUNT, description="a whole number from 0 to 1e12")
]
Size = Annotated[int, Meta(ge=1, le=65_536, description="a whole number from 1 to 65536")]
Seed = Annotated[int, Meta(ge=0, description="a whole number, 0 or more")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
PositiveShare = Annotated[float, Meta(gt=0, le=1, description="a number above 0 and at most 1")]
Positive = Annotated[float, Meta(gt=0, le=LARGEST_NUMBER, description="a finite number above 0")]
NonNegative = Annotated[
    float, Meta(ge=0, le=LARGEST_NUMBER, description="a finite number, 0 or more")
]
Finite = Annotated[
    float, Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, description="a finite number")
]
Widths = Annotated[list[Size], Meta(description="a list of widths from 1 to 65536, as in [64,64]")]

_PLAIN_TYPES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping",
    type(None): "null",
}


def checked(key: str, value: Any, kind: Any) -> Any:
    """Returns `value` as the type `kind`, so that 1e5 is a count, or says what `key` takes."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError, TypeError:
        raise UsageError(f"{key} must be {_describe(kind)}, not {value!r}.") from None


def signature_of(function: Any) -> inspect.Signature:
    """Allows annotations whose names are imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def kinds_of(annotated: Any) -> dict[str, Any]:
    """Returns the annotations, with Any for one whose name is not defined at run time."""
    hints = get_type_hints(annotated, include_extras=True, format=Format.FORWARDREF)
    return {name: Any if isinstance(kind, ForwardRef) else kind for name, kind in hints.items()}


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return getattr(arguments[-1], "description", None) or _describe(arguments[0])
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if (origin or kind) in _PLAIN_TYPES:
        return _PLAIN_TYPES[origin or kind]
    return " or ".join(map(_describe, arguments)) or f"a {kind.__name__}"


def locate(key: str, path: Any) -> Any:
    """Returns the module, class or function at a dotted path, such as a `_target_`."""
    if not isinstance(path, str):
        raise UsageError(f"{key} needs a _target_, such as my_module.MyClass.")
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise UsageError(
            f"{key} names {path}, which could not be imported: {type(error).__name__}: {error}"
        ) from error
