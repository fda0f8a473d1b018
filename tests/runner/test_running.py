"""The runner's options, the installed command, and the C API."""

import re
import sys
import sysconfig
from pathlib import Path

import jax
import numpy as np
import pytest
from runner_support import (
    PLATFORM,
    PLUGIN,
    build_library,
    call,
    calling,
    load_results,
    needs_plugin,
    run,
    save_inputs,
    succeed,
    tool,
    write,
)

from jaxkernels._src.core import registry
from support.process import ROOT, run_python

pytestmark = needs_plugin

X = np.arange(6, dtype=np.float32).reshape(2, 3)
LAUNCHER = ROOT / "csrc/runner/_jaxkernels_run.py"
on_cpu = pytest.mark.skipif(PLATFORM != "cpu", reason="uses a Host target")


def test_repeats_leave_donated_inputs_intact(tmp_path):
    module = jax.jit(lambda x: x + 1, donate_argnums=0).lower(X).as_text()
    assert "aliasing_output" in module or "buffer_donor" in module
    inputs = save_inputs(tmp_path, [X])
    result = run(write(tmp_path / "module", module), *inputs, "--repeat=3", "--out", tmp_path / "o")
    times = re.fullmatch(r"3 runs: median (.*) ms, least (.*) ms, most (.*) ms\n", result.stdout)
    assert times, result.stderr
    median, least, most = map(float, times.groups())
    assert 0 < least <= median <= most
    np.testing.assert_array_equal(load_results(tmp_path / "o"), [X + 1])


def test_no_inputs_or_no_results(tmp_path):
    for name, fn, expected in ("constant", lambda: X, [X]), ("nothing", lambda: (), []):
        module = write(tmp_path / "module", jax.jit(fn).lower().as_text())
        assert run(module, "--out", tmp_path / name).stderr == ""
        np.testing.assert_array_equal(load_results(tmp_path / name), expected)


@on_cpu
def test_a_users_libraries(tmp_path):
    build_library(tmp_path / "first.so", "user_library.cc", NAME='"user_other"')
    build_library(tmp_path / "second.so", "user_library.cc")
    module = write(tmp_path / "module", calling("user_double"))
    # Bare names are files in the current folder, and one library may be named twice.
    libraries = ["--library", "first.so", "--library", "second.so", "--library", "./second.so"]
    result = run(module, *save_inputs(tmp_path, [X]), *libraries, "--out", "out", cwd=tmp_path)
    assert result.stderr == ""
    np.testing.assert_array_equal(load_results(tmp_path / "out"), [2 * X])


def test_the_installed_command_finds_the_plugin(tmp_path):
    installed = Path(sysconfig.get_path("scripts"), "jaxkernels-run")
    command = [installed] if installed.exists() else [sys.executable, LAUNCHER]
    module = write(tmp_path / "module", jax.jit(lambda x: -x).lower(X).as_text())
    inputs = save_inputs(tmp_path, [X])
    succeed(*command, module, *inputs, "--out", tmp_path / "out", "--platform", PLATFORM)
    np.testing.assert_array_equal(load_results(tmp_path / "out"), [-X])


def test_the_installed_command_without_a_runner():
    result = call(sys.executable, "-I", "-S", LAUNCHER)
    assert result.returncode == 1
    assert "has no native runner" in result.stderr


@on_cpu
@pytest.mark.any_jax
def test_the_example_programs(tmp_path):
    package = run_python("-m", "jaxkernels", "cmake-dir").stdout.strip()
    source = ROOT / "examples/pjrt"
    succeed(tool("cmake"), "-S", source, "-B", tmp_path, f"-Djaxkernels_DIR={package}")
    succeed(tool("cmake"), "--build", tmp_path)
    *listed, solutions = succeed(tmp_path / "solve", PLUGIN, env={}).splitlines()
    assert solutions == "x = (1, 2) and (3, 4)"
    assert {line.split()[0] for line in listed} == set(registry.LIBRARIES["cpu"].targets)

    run_python(source / "train_filter.py", module := tmp_path / "filter.mlirbc")
    for options, how in ((), "fused"), (("--unfused",), "unfused"):
        printed = succeed(tmp_path / "track", PLUGIN, module, *options, env={})
        assert f"runs {how}." in printed and "The angles are off by 0.0" in printed
