"""Each row of the contract's table, at a random order and batch, is as accurate as LAPACK."""

import jax
import numpy as np
import pytest
from drawn_calls import Draw
from error_bounds import allowed_errors, errors, types_of

from contract.table import WHOLE
from support import DTYPES, seeded, to_numpy, wide

pytestmark = [pytest.mark.any_jax, pytest.mark.filterwarnings("ignore:logm result may be inacc")]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds") // 2))


@pytest.mark.parametrize("row", WHOLE, ids=lambda row: row.name)
def test_agrees_with_the_reference(row, seed):
    draw = Draw(seeded(row.name, seed))
    dtype = draw.one_of(*DTYPES)
    print(dtype, draw.batch, draw.n)
    single = "complex64" if np.dtype(dtype).kind == "c" else "float32"
    operands = row.make(draw.batch, single, draw.n)
    widened = [x if x.dtype.kind == "i" else wide(x) for x in operands]

    rough, fine = row.by_reference(*operands), row.by_reference(*widened)
    expected, operands = (rough, operands) if dtype == single else (fine, widened)
    result = to_numpy(jax.jit(row.ours)(*operands))
    assert types_of(result) == types_of(expected)
    np.testing.assert_array_less(errors(result, fine), allowed_errors(rough, fine))
