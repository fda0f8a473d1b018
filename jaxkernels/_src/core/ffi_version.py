"""Which version of XLA's FFI a handler was built on, and which this jaxlib has.

XLA finds a handler too new only when it registers it, which may be while a backend starts. So we
ask the handler first, as XLA would: with a call frame that holds only the metadata extension.
The layouts are those of xla/ffi/api/c_api.h.
"""

import ctypes
import functools
import re
from ctypes import c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import jax
import jaxlib

from jaxkernels._src.core import jax_compat

_METADATA_EXTENSION = 1
_Callback = ctypes.CFUNCTYPE(c_void_p, c_void_p)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _struct(**fields: Any) -> Any:
    """Every FFI struct starts with its size, which the constructor fills in."""

    class Struct(ctypes.Structure):
        _fields_ = (("struct_size", c_size_t), *fields.items())

        def __init__(self, **values: Any) -> None:
            super().__init__(struct_size=ctypes.sizeof(self), **values)

    return Struct


_Version = _struct(extension=c_void_p, major=c_int, minor=c_int)
_Metadata = _struct(version=_Version, later_fields=c_int64 * 32)
_Extension = _struct(type=c_int, next=c_void_p, metadata=c_void_p)
_Api = _struct(extension=c_void_p, version=_Version, internal=c_void_p, create_error=_Callback)
_CallFrame = _struct(
    extension=c_void_p,
    api=c_void_p,
    context=c_void_p,
    stage=c_int,
    operands=c_int64 * 5,
    results=c_int64 * 5,
    attributes=c_int64 * 6,
)


def of_handler(capsule: Any) -> tuple[int, int] | None:
    """None if the handler does not understand the question."""
    metadata = _Metadata()
    extension = _Extension(type=_METADATA_EXTENSION, metadata=ctypes.addressof(metadata))
    api = _Api(create_error=_Callback(lambda arguments: arguments))  # Anything but null.
    frame = _CallFrame(extension=ctypes.addressof(extension), api=ctypes.addressof(api))
    failed = _Callback(_capsule_pointer(capsule, None))(ctypes.addressof(frame))
    if failed or not metadata.version.struct_size:
        return None
    return metadata.version.major, metadata.version.minor


@functools.cache
def of_runtime() -> tuple[int, int]:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    numbers = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header))
    return int(numbers["MAJOR"]), int(numbers["MINOR"])


def mismatch(handler: Any) -> tuple[str, bool] | None:
    """If XLA would reject the handler: both versions in words, and whether it is the newer."""
    built, running = of_handler(handler), of_runtime()
    newer = built is None or built > running
    # Only XLA knows how old a version it still takes. The name is one that nothing calls.
    name = f"jaxkernels_probe_{address(handler):x}"
    if not newer and not jax_compat.why_xla_rejects(name, handler):
        return None
    version = "an unknown version" if built is None else f"version {built[0]}.{built[1]}"
    words = (
        f"it was built on {version} of XLA's FFI, and jaxlib {jaxlib.__version__} has "
        f"{running[0]}.{running[1]}"
    )
    return words, newer


def address(capsule: Any) -> int:
    return _capsule_pointer(capsule, None)
