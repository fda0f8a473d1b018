"""Lowering for CUDA, which needs no GPU: when it fuses, NVRTC, and the cache."""

import warnings

import cuda_support
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxkernels
from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cuda import backend, encoding, nvrtc, toolchain
from jaxkernels._src.fusion.cuda.grid import Device

H100 = Device(90, 132)


def iterate(x):
    return lax.fori_loop(0, 300, lambda _, x: jnp.sin(x[:, ::-1]) + x / x.sum(1, keepdims=True), x)


def lower(function=iterate, shape=(4096, 3), fuse="always"):
    traced = jax.jit(lambda x: function(x)).trace(jax.ShapeDtypeStruct(shape, np.float32))
    with jaxkernels.enabled(fuse=fuse):
        return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.fixture
def compiler():
    return cuda_support.compiler_or_skip()


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """Sets the version of CUDA that the driver of this process's H100 is for."""
    if encoding.TARGET not in registry.LIBRARIES["cuda"].targets:
        pytest.skip("the CUDA library was not built")
    monkeypatch.setenv("JAXKERNELS_CACHE_DIR", str(tmp_path / "cache"))
    backend._warn_once.cache_clear()

    def choose(version):
        monkeypatch.setattr(toolchain, "local", lambda: (H100, toolchain.choose([90], version)))

    choose(cuda_support.NEWEST_DRIVER)
    return choose


@pytest.mark.usefixtures("compiler", "driver")
def test_a_kernel_is_a_cubin_for_this_gpu():
    assert encoding.TARGET not in lower(fuse=False)
    text = lower(fuse=True)
    assert 'cubin = "\\7FELF' in text
    assert 'ptx = ""' in text
    assert "stablehlo.while" not in text


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize(
    ("function", "shape", "fused"),
    [
        (iterate, (4096, 3), True),
        (lambda x: jnp.exp(x) * 2 + x, (2**24,), False),
        (lambda x: jnp.tanh(x @ x) @ x, (512, 512), False),
        (lambda x: jnp.linalg.inv(x @ x) @ x, (8, 3, 3), False),
        (lambda x: lax.fori_loop(0, 9, lambda _, x: jnp.tanh(x @ x), x), (64, 32, 32), False),
    ],
)
def test_the_cost_model_declines_what_xla_does_well(function, shape, fused, compiler):
    assert (encoding.TARGET in lower(function, shape, fuse=True)) == fused


@pytest.mark.usefixtures("compiler", "driver")
@pytest.mark.parametrize("total", [lax.cumsum, lax.cumprod, lax.cummax, lax.cumlogsumexp])
def test_running_totals_fuse_or_stay_as_jax_wrote_them(total):
    def program(x):
        x = lax.fori_loop(0, 300, lambda _, x: jnp.sin(total(x, 1)), x)
        return total(x, 0)

    text = lower(program, fuse=True)
    assert "stablehlo.while" not in text
    assert text.count("chlo.scan") + text.count("stablehlo.reduce_window") == 1


@pytest.mark.usefixtures("compiler", "driver")
@pytest.mark.parametrize(("batch", "in_teams"), [(500, True), (500_000, False)])
def test_a_small_batch_gets_teams(batch, in_teams, monkeypatch, tmp_path):
    monkeypatch.setenv("JAXKERNELS_FUSION_DUMP", str(tmp_path / "dump"))
    lower(lambda x: lax.fori_loop(0, 300, lambda _, x: jnp.tanh(x @ x), x), (batch, 5, 5), True)
    (source,) = (tmp_path / "dump").glob("*.cu")
    assert ("ReadByTeam" in source.read_text()) == in_teams


@pytest.mark.usefixtures("compiler", "driver")
def test_code_is_cached_on_disk_and_can_be_dumped(monkeypatch, tmp_path):
    monkeypatch.setenv("JAXKERNELS_FUSION_DUMP", str(tmp_path / "dump"))
    first = lower()
    monkeypatch.setattr(nvrtc.Nvrtc, "compile", None)
    assert lower() == first
    assert {path.suffix for path in (tmp_path / "dump").iterdir()} == {".graph", ".lanes", ".cu"}


def assert_warns_once_and_runs_unfused(message):
    with pytest.warns(RuntimeWarning, match=message):
        assert encoding.TARGET not in lower()
    with warnings.catch_warnings(action="error"):
        assert encoding.TARGET not in lower()


@pytest.mark.usefixtures("compiler")
def test_a_driver_that_is_too_old(driver):
    driver((11, 8))
    assert_warns_once_and_runs_unfused(r"the driver is for CUDA 11\.8, which is too old for NVRTC")


def test_no_nvrtc(driver, monkeypatch):
    driver((98, 0))  # What was found for it has not been remembered.
    monkeypatch.setattr(nvrtc, "_installed", list)
    assert_warns_once_and_runs_unfused(r"NVRTC is not installed\. It comes with jax\[cuda12\]")


def test_ptx_serves_gpus_that_one_cubin_cannot(compiler):
    def forms(capabilities, driver=cuda_support.NEWEST_DRIVER):
        chosen = toolchain.choose(capabilities, driver)
        return chosen.cubin, chosen.ptx

    assert forms([80, 80], (compiler.version[0], 0)) == (80, None)
    assert forms([90, 80]) == (80, 80)
    assert forms([990]) == (None, max(compiler.capabilities))
    with pytest.raises(nvrtc.UnavailableError, match="cannot compile for sm_20"):
        forms([20])
    with pytest.raises(nvrtc.UnavailableError, match="need PTX, and the driver"):
        forms([990], (compiler.version[0], -1))


def test_an_error_in_a_source_comes_with_the_log(compiler):
    with pytest.raises(RuntimeError, match='identifier "unknown" is undefined'):
        compiler.compile("int f() { return unknown; }", "sm_80")
