"""Compiles CUDA C++ with the NVRTC that `jax[cuda12]` or `jax[cuda13]` installs."""

import contextlib
import ctypes
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cuda import ptx

HEADERS = registry.LIBRARY_FOLDER / "nvrtc"
# By major version: where its wheel puts the library.
_WHEELS = {13: "nvidia/cu13/lib", 12: "nvidia/cuda_nvrtc/lib"}
# No fast-math, and subnormals are kept, as in XLA's own kernels.
_OPTIONS = ("--std=c++20", "--device-as-default-execution-space", "--disable-warnings")


class UnavailableError(Exception):
    """There is no NVRTC that this machine can use."""


@functools.cache
def _headers_digest() -> str:
    files = sorted(path for path in HEADERS.rglob("*") if path.is_file())
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()


class Nvrtc:
    def __init__(self, library: Any) -> None:
        self._library = library
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        self._call("GetNumSupportedArchs", ctypes.byref(count))
        capabilities = (ctypes.c_int * count.value)()
        self._call("GetSupportedArchs", capabilities)
        self.version, self.capabilities = (major.value, minor.value), tuple(capabilities)

    @property
    def identity(self) -> str:
        """All that decides the code, beside the source and the architecture."""
        return f"NVRTC {self.version} {_OPTIONS} {_headers_digest()}"

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"nvrtc{name}")(*arguments):
            raise RuntimeError(f"nvrtc{name}: {self._library.nvrtcGetErrorString(status).decode()}")

    def _fetch(self, program: Any, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", program, ctypes.byref(size))
        contents = ctypes.create_string_buffer(size.value)
        self._call(f"Get{what}", program, contents)
        return contents.raw

    def compile(self, source: str, architecture: str, *, optimize: bool = True) -> bytes:
        """A cubin for an architecture such as `sm_90`, or PTX for one such as `compute_90`."""
        folders = (HEADERS, HEADERS / "cuda/fused/standard")
        options = [*_OPTIONS, f"--gpu-architecture={architecture}", *(f"-I{x}" for x in folders)]
        options += [] if optimize else ["--ptxas-options=-O0"]
        words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        program = ctypes.c_void_p()
        self._call(
            "CreateProgram", ctypes.byref(program), source.encode(), b"fused.cu", 0, None, None
        )
        try:
            try:
                self._call("CompileProgram", program, len(words), words)
            except RuntimeError as error:
                log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise RuntimeError(f"{error}\n{log[:4000]}") from None
            text = self._fetch(program, "PTX").rstrip(b"\0").decode()
            at_risk = ptx.has_negation_in_a_chain(text)
            if not architecture.startswith("sm_"):
                return (ptx.without_negations(text) if at_risk else text).encode()
            if at_risk and optimize:
                return self.compile(source, architecture, optimize=False)
            return self._fetch(program, "CUBIN")
        finally:
            self._call("DestroyProgram", ctypes.byref(program))


def _installed() -> Iterator[Nvrtc]:
    """Wheels, and then what the system's loader finds, newest first."""
    names = {major: f"libnvrtc.so.{major}" for major in _WHEELS}
    wheels = (
        Path(root, _WHEELS[major], name) for major, name in names.items() for root in sys.path
    )
    for path in filter(os.path.isfile, wheels):
        with contextlib.suppress(OSError):
            # NVRTC 13.0 opens this by name, and does not look beside itself.
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins))
            yield Nvrtc(ctypes.CDLL(str(path)))
    for name in names.values():
        with contextlib.suppress(OSError):
            yield Nvrtc(ctypes.CDLL(name))


@functools.cache
def find(driver: tuple[int, int]) -> Nvrtc:
    """One whose cubins a driver for this version of CUDA can load."""
    too_new = None
    for nvrtc in _installed():
        if nvrtc.version[0] <= driver[0]:
            return nvrtc
        too_new = nvrtc.version
    if too_new:
        raise UnavailableError(
            f"the driver is for CUDA {driver[0]}.{driver[1]}, which is too old for NVRTC "
            f"{too_new[0]}.{too_new[1]}. Update the driver, or install jax[cuda{driver[0]}]"
        )
    raise UnavailableError("NVRTC is not installed. It comes with jax[cuda12] and jax[cuda13]")
