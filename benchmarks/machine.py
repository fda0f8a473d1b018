"""Preparing the process for timing, and naming what it runs on."""

import os
import platform
import re
import sys
from pathlib import Path

import jax

from jaxkernels._src.core import registry

# Keeps freed memory in the process. Page faults would otherwise double both sides' CPU times.
_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def prepare() -> None:
    """Restarts the process unless malloc is already set up."""
    if not _MALLOC.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | _MALLOC)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")


def is_gpu() -> bool:
    return jax.default_backend() == "gpu"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe() -> str:
    if is_gpu():
        return f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    isa = registry.LIBRARIES["cpu"].state.split()[0]
    name = model[1] if model else platform.machine()
    return f"{name}, {cores()} cores, {isa}, JAX {jax.__version__}"
