import shutil
import subprocess

import pytest

from support.process import ROOT

pytestmark = pytest.mark.any_jax


@pytest.mark.skipif(not shutil.which("c++"), reason="needs c++")
def test_our_iterations_give_up_with_status_minus_2(tmp_path):
    source, program = ROOT / "tests/hunt/capped.cc", tmp_path / "capped"
    options = "-std=c++20", "-DJK_NO_FORCED_INLINING", f"-I{ROOT / 'csrc'}"
    subprocess.run(["c++", *options, source, "-o", program], check=True)
    assert subprocess.check_output(program, text=True, timeout=60).split() == ["-2"] * 3
