"""Bundles, and `python -m jaxkernels`' other commands."""

import re
import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from runner_support import (
    PLATFORM,
    call,
    load_results,
    needs_plugin,
    needs_runner,
    save_inputs,
    write,
)

import jaxkernels
from benchmarks import runner as benchmark
from jaxkernels import __main__ as command_line
from jaxkernels._src.core import registry
from jaxkernels._src.export import bundle

pytestmark = pytest.mark.any_jax


@pytest.fixture
def jaxkernels_command(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxkernels", *map(str, arguments)])
        command_line.main()

    return run


@needs_plugin
@pytest.mark.unfused
def test_every_target_runs_from_a_moved_bundle(tmp_path, jaxkernels_command):
    targets = registry.LIBRARIES[PLATFORM].targets.values()
    calls = [
        benchmark.call_of(t, dtype, 19, 5)
        for t in targets
        for dtype in t.dtypes
        if "any" not in t.signature and t.name != "jaxkernels_fused_choice"
    ]
    if PLATFORM == "cuda":
        calls.append(benchmark.fused_product(256))
    # XLA compiles this one itself, which on a GPU takes ptxas and libdevice.
    calls.append(benchmark.Call(lambda x: jnp.round(9 * jnp.sin(x)), [np.arange(7.0)]))
    operands = [call.operands for call in calls]
    program = jax.jit(lambda xs: [call.function(*x) for call, x in zip(calls, xs, strict=True)])
    exported = jaxkernels.export.export(program)(operands)
    called = set(re.findall(r"custom_call @(\w+)", exported.mlir_module()))
    # These run only the code that a module carries.
    assert {target.name for target in targets} - called <= {
        "jaxkernels_cubin",
        "jaxkernels_fused",
        "jaxkernels_fused_choice",
        "jaxkernels_fused_cuda",
    }
    jaxkernels.export.save(exported, tmp_path / "module")

    jaxkernels_command("bundle", tmp_path / "first", "--platform", PLATFORM)
    moved = (tmp_path / "first").rename(tmp_path / "moved here")
    inputs = save_inputs(tmp_path, jax.tree.leaves(operands))
    arguments = [tmp_path / "module", *inputs, "--out", tmp_path / "out", "--platform", PLATFORM]
    # The one variable makes the loader list what it loads.
    result = call(moved / "jaxkernels-run", *arguments, env={"LD_DEBUG": "files"}, cwd="/")
    shutil.rmtree(moved)
    assert result.returncode == 0, result.stderr[-3000:]

    expected = jax.tree.leaves(program(operands))
    for got, wanted in zip(load_results(tmp_path / "out"), expected, strict=True):
        assert np.isfinite(got).all()
        np.testing.assert_array_equal(got, wanted, strict=True)

    loaded = set(re.findall("(?:calling init|initialize program): (.*)", result.stderr))
    outside = [path for path in loaded if not path.startswith(str(moved))]
    assert any("libjaxkernels_" in path for path in loaded)
    assert not list(filter(re.compile("python|xla|jaxkernels|blas|cudnn|ptxas").search, outside))


@needs_runner
def test_a_cuda_bundle_holds_nvidias_files(tmp_path, monkeypatch):
    wanted = {
        "jaxkernels/_lib/libjaxkernels_cuda.so",
        "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
        "nvidia/cu13/bin/ptxas",
        "nvidia/cu13/nvvm/libdevice/libdevice.10.bc",
        "nvidia/cu13/lib/libcublas.so.13",
        "nvidia/cudnn/lib/libcudnn.so.9",
    }
    unwanted = {
        "jaxkernels/_lib/_loader.abi3.so",
        "jaxkernels/_lib/jaxkernels-run",
        "nvidia/cu13/include/cublas.h",
        "nvidia/cublas/lib/libcublas.so.12",
    }
    site, out = tmp_path / "site", tmp_path / "out"
    for name in wanted | unwanted:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        write(site / name, name)
    monkeypatch.setattr(bundle, "_package_folders", lambda: [site])
    monkeypatch.setattr(registry, "LIBRARY_FOLDER", site / "jaxkernels/_lib")
    out.mkdir()
    empty = out.stat()
    bundle.write_bundle(out, [])
    assert out.stat().st_ino == empty.st_ino  # A shell may be in it.
    held = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert held - {"nvidia/cu13/bin/nvlink"} == wanted | {"jaxkernels-run"}  # A toolkit's, if any.
    assert all((out / name).read_text() == name for name in wanted)


@needs_plugin
def test_a_failed_bundle_leaves_nothing(tmp_path, jaxkernels_command, monkeypatch):
    def full_disk(source, destination):
        write(destination, "half")
        raise OSError("No space left on device")

    kept = write(tmp_path / "kept", "a user's file")
    for taken in tmp_path, kept:
        with pytest.raises(SystemExit, match="exists and is not an empty folder"):
            jaxkernels_command("bundle", taken)
    monkeypatch.setattr(shutil, "copy", full_disk)
    with pytest.raises(SystemExit, match="No space left"):
        jaxkernels_command("bundle", tmp_path / "new/bundle")
    monkeypatch.setattr(bundle, "_package_folders", list)
    with pytest.raises(SystemExit, match=r"no PJRT plugin for cpu .* jaxkernels\[run\]"):
        jaxkernels_command("bundle", tmp_path / "new/bundle")
    monkeypatch.setattr(registry, "LIBRARY_FOLDER", tmp_path)
    with pytest.raises(SystemExit, match="has no native runner"):
        jaxkernels_command("bundle", tmp_path / "new/bundle")
    assert list(tmp_path.iterdir()) == [kept]


def test_upgrade_command(tmp_path, jaxkernels_command):
    a = np.eye(3, dtype=np.float32)
    stock = jax.export.export(jax.jit(jax.numpy.linalg.cholesky), platforms=["cpu"])(a).serialize()
    source, out = write(tmp_path / "in", stock), tmp_path / "out"
    jaxkernels_command("upgrade", source, out)
    upgraded = out.read_bytes()
    np.testing.assert_array_equal(jax.tree.leaves(jaxkernels.export.load(out)(4 * a)), [2 * a])
    assert b"jaxkernels_potrf" in upgraded

    for arguments, message in [
        ([tmp_path / "absent", out], "No such file.*absent"),
        ([source, tmp_path], "is not a regular file"),
        ([write(tmp_path / "cut", stock[:99]), out], "jaxkernels: .*cut: "),
    ]:
        with pytest.raises(SystemExit, match=message):
            jaxkernels_command("upgrade", *arguments)
    assert out.read_bytes() == upgraded
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out", "cut"}


def test_upgrade_command_passes_on_the_platform(tmp_path, jaxkernels_command, monkeypatch):
    monkeypatch.setattr(jaxkernels.export, "upgrade", lambda _, platform, fuse: platform.encode())
    jaxkernels_command("upgrade", write(tmp_path / "in", ""), tmp_path / "out", "--platform=cuda")
    assert (tmp_path / "out").read_text() == "cuda"
