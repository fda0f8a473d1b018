"""The suite runs on JAX's default device, so on a GPU machine it tests the CUDA kernels."""

import gc
import os
import tempfile

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Workers share the GPU.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads crawl on cores that are shared.

import jax
import pytest
from jax._src import compiler

import jaxkernels
import support
from jaxkernels._src import overrides, routing

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")


def pytest_addoption(parser):
    parser.addoption(
        "--seeds", type=int, default=2, help="random cases for each function in tests/conformance"
    )
    parser.addoption(
        "--large", action="store_true", help="also test buffers above 2^31 bytes, which takes 12 GB"
    )
    parser.addoption(
        "--fuse-always", action="store_true", help="fuse all that can be, in every test"
    )
    parser.addoption(
        "--unoptimized",
        action="store_true",
        help="have XLA compile quickly, except in tests/fusion",
    )
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="run the CUDA kernels on the CPU (install with JAXKERNELS_CUDA_EMULATOR=ON)",
    )
    parser.addoption(
        "--fuse-on-emulator",
        action="store_true",
        help="in tests/fusion, generate CUDA and run that on the CPU (likewise)",
    )
    parser.addoption("--team", type=int, help="in tests/fusion, the CUDA threads for each member")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ["JAXKERNELS_CACHE_DIR"] = cache.name
    if config.getoption("--emulate-cuda"):
        from support import emulator

        emulator.install()
        support.EMULATING = True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # These take minutes each. Started last, they would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_isas.py")
    # Cases come in order of size, so the first is cheap.
    kernel_tests = [item for item in items if item.get_closest_marker("kernel")]
    for first in {item.function: item for item in reversed(kernel_tests)}.values():
        first.add_marker("quick")


def pytest_collection_finish(session):
    """Tracing makes many small objects. By default, collecting them takes 5% of the time."""
    gc.freeze()
    session.config.add_cleanup(gc.unfreeze)
    gc.set_threshold(10_000)


@pytest.fixture(autouse=True)
def _stock_afterwards(request, monkeypatch):
    if request.config.getoption("--fuse-always") and not request.node.get_closest_marker("unfused"):
        select = overrides._select

        def select_always(only, exclude, fuse):
            return select(only, exclude, "always" if fuse is None else fuse)

        monkeypatch.setattr(overrides, "_select", select_always)
        jaxkernels.enable(only=())
    yield
    jaxkernels.disable()


@pytest.fixture(autouse=True)
def _kernel_tests_reach_our_kernels(request, monkeypatch):
    """Even on CUDA, at the sizes where stock is faster."""
    if request.node.get_closest_marker("kernel"):
        monkeypatch.setattr(routing, "CUDA_SLOWER", {})


@pytest.fixture(scope="module")
def unoptimized():
    """For programs that run once, where what is checked is settled before code is made."""
    quick = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    if jax.__version_info__ < (0, 11):  # This halves the time again, but later XLAs lack it.
        quick["xla_cpu_use_fusion_emitters"] = False
    usual = compiler.get_compile_options

    def options(*args, env_options_overrides=None, **kwargs):
        return usual(*args, env_options_overrides=quick | (env_options_overrides or {}), **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        if not support.on_gpu():
            patch.setattr(compiler, "get_compile_options", options)
        yield


@pytest.fixture(autouse=True, scope="module")
def _unoptimized_if_asked(request):
    # XLA's usual code is what fused code is compared with.
    if request.config.getoption("--unoptimized") and request.path.parent.name != "fusion":
        request.getfixturevalue("unoptimized")


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    yield
    jax.clear_caches()
