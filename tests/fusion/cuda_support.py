"""Fusing with the CUDA back end where there is no GPU: its source runs on tests/cuda_emulator."""

import functools
import os
import subprocess

import jax
import pytest

from jaxkernels._src.core import registry
from jaxkernels._src.fusion import cache, pipeline
from jaxkernels._src.fusion.cuda import backend, encoding, nvrtc, source, toolchain
from jaxkernels._src.fusion.cuda.grid import Device
from support.process import ROOT

EMULATOR = registry.LIBRARY_FOLDER / "libjaxkernels_emulated.so"
# It holds four groups at once, so a vote among more than 128 members suspends some.
DEVICE = Device(90, multiprocessors=1, resident_warps=4)
NEWEST_DRIVER = (99, 0)

_ENTER = f"""
extern "C" void Enter(void* const* buffers) {{ CallWithBuffers({source.ENTRY}, buffers); }}
"""
_FLAGS = ["-std=c++20", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
_FLAGS += [
    "-fsanitize=bounds",
    "-fsanitize-undefined-trap-on-error",
    "-DJK_GPU",
    "-DJK_NO_FORCED_INLINING",
]


def compiler_or_skip():
    try:
        return nvrtc.find(NEWEST_DRIVER)
    except nvrtc.UnavailableError as error:
        pytest.skip(str(error))


@functools.cache
def _register():
    ((target, handler),) = (x for x in registry.read(EMULATOR)[1] if x[0].name == encoding.TARGET)
    jax.ffi.register_ffi_target(target.name, handler, platform="Host")


def build(folder, text):
    """In place of a cubin, the path of a library. NVRTC must accept the source too."""
    toolchain.Toolchain(compiler_or_skip(), None, 75).compile(text)
    library = folder / f"{cache.key_of(text)}.so"
    if not library.exists():
        headers = ["-I", nvrtc.HEADERS, "-include", ROOT / "tests/cuda_emulator/generated_code.h"]
        command = [os.environ.get("CXX", "c++"), *_FLAGS, *headers, "-o", library]
        command += ["-x", "c++", "-", "-x", "none", EMULATOR]
        subprocess.run(command, input=text + _ENTER, text=True, check=True)
    return bytes(library), b""


def emulate(monkeypatch, folder):
    """Programs for the CPU then fuse as for CUDA."""
    if not EMULATOR.exists():
        pytest.skip("install with JAXKERNELS_CUDA_EMULATOR=ON")
    _register()
    if not registry.LIBRARIES["cuda"].targets:  # It says which calls are well formed.
        state, entries = registry.read(EMULATOR)
        targets = {target.name: target for target, _ in entries}
        monkeypatch.setitem(
            registry.LIBRARIES, "cuda", registry.Library(state, targets, str(EMULATOR))
        )
    emulated = backend.Cuda(DEVICE, functools.partial(build, folder))
    monkeypatch.setitem(pipeline.BACKENDS, "cpu", lambda: emulated)
