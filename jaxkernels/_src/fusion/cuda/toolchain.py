"""Chooses what to compile for this machine's GPUs."""

import ctypes
import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import jax

from jaxkernels._src.fusion import cache
from jaxkernels._src.fusion.cuda import nvrtc
from jaxkernels._src.fusion.cuda.grid import Device

# The driver's numbers for a GPU's major and minor capability, its multiprocessors, and their
# shared memory.
_ATTRIBUTES = (75, 76, 16, 81)
_ANY_DRIVER = (99, 0)
OLDEST_CAPABILITY = 75


@dataclasses.dataclass(frozen=True)
class Toolchain:
    compiler: nvrtc.Nvrtc
    cubin: int | None  # The capability of each form of the code, if it is wanted.
    ptx: int | None

    def _compiled(self, source: str, architecture: str) -> bytes:
        key = cache.key_of(self.compiler.identity, architecture, source)
        return cache.made_once(key, lambda: self.compiler.compile(source, architecture))

    def compile(self, source: str) -> tuple[bytes, bytes]:
        """A cubin and PTX, either of which may be empty."""
        return (
            self._compiled(source, f"sm_{self.cubin}") if self.cubin else b"",
            self._compiled(source, f"compute_{self.ptx}") if self.ptx else b"",
        )


def choose(capabilities: Collection[int], driver: tuple[int, int]) -> Toolchain:
    """A cubin where one will do. Raises `nvrtc.UnavailableError` if nothing will."""
    compiler, oldest = nvrtc.find(driver), min(capabilities)
    cubin = oldest if oldest in compiler.capabilities else None
    if {cubin} == set(capabilities):
        return Toolchain(compiler, cubin, None)
    ptx = max((each for each in compiler.capabilities if each <= oldest), default=None)
    name = f"NVRTC {compiler.version[0]}.{compiler.version[1]}"
    if ptx is None:
        raise nvrtc.UnavailableError(f"{name} cannot compile for sm_{oldest}")
    if driver < compiler.version:
        raise nvrtc.UnavailableError(
            f"these GPUs need PTX, and the driver, for CUDA {driver[0]}.{driver[1]}, is too old "
            f"for that of {name}"
        )
    return Toolchain(compiler, cubin, ptx)


def _ask_driver(name: str, *arguments: int) -> int:
    """Calls a function that returns an integer through its first argument."""
    answer = ctypes.c_int()
    if status := getattr(ctypes.CDLL("libcuda.so.1"), name)(ctypes.byref(answer), *arguments):
        raise RuntimeError(f"the CUDA driver's {name} failed with error {status}")
    return answer.value


def _describe(gpu: Any) -> Device:
    handle = _ask_driver("cuDeviceGet", gpu.local_hardware_id)
    major, minor, *sizes = (_ask_driver("cuDeviceGetAttribute", x, handle) for x in _ATTRIBUTES)
    return Device(10 * major + minor, *sizes)


@functools.cache
def local() -> tuple[Device, Toolchain] | None:
    """The least of this process's GPUs, and code for them all. None if it has no GPU."""
    try:
        gpus = jax.local_devices(backend="cuda")
    except RuntimeError:
        return None
    capabilities, *sizes = zip(*map(_describe, gpus), strict=True)
    major, rest = divmod(_ask_driver("cuDriverGetVersion"), 1000)
    return Device(min(capabilities), *map(min, sizes)), choose(capabilities, (major, rest // 10))


def portable() -> tuple[Device | None, Toolchain]:
    """PTX for every GPU that we support, beside a cubin for this process's if it has any."""
    device, here = local() or (None, Toolchain(nvrtc.find(_ANY_DRIVER), None, None))
    return device, dataclasses.replace(here, ptx=OLDEST_CAPABILITY)
