"""Fused against unfused, on drawn programs. `--seeds` draws more."""

import pytest
import random_programs
from fusion_support import TARGET, compare

from jaxkernels._src.fusion.batch import axes
from jaxkernels._src.routing import cuda_fusion, fusion


def pytest_generate_tests(metafunc):
    count = 12 * metafunc.config.getoption("--seeds")
    # The first few are run again on each instruction set.
    seeds = [pytest.param(seed, marks=[pytest.mark.kernel] * (seed < 8)) for seed in range(count)]
    metafunc.parametrize("seed", seeds)


def test_a_drawn_program_gives_the_unfused_results(seed, monkeypatch):
    # Small arrays then take the paths of large ones.
    for costs in (fusion, cuda_fusion):
        monkeypatch.setattr(costs, "EXPANSIONS", costs.EXPANSIONS[(0, -4, -2, -1)[seed % 4] :])
    if seed % 6 == 5:  # With no batch, the lanes hold rows.
        monkeypatch.setattr(axes, "find", lambda _: [])
    function, arguments = random_programs.draw(seed)
    assert TARGET in compare(function, *arguments)
