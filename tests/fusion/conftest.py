import cuda_support
import pytest

from support import on_gpu


@pytest.fixture
def on_cuda(monkeypatch, tmp_path_factory):
    """Programs fuse with the CUDA back end: on the GPU if there is one, else on the emulator."""
    if not on_gpu():
        cuda_support.emulate(monkeypatch, tmp_path_factory.getbasetemp())


@pytest.fixture(autouse=True)
def _emulator_if_asked(request):
    if request.config.getoption("--fuse-on-emulator"):
        request.getfixturevalue("on_cuda")
