"""What is particular to generated CUDA: transfers, sums, votes among warps, and linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import random_programs
from fusion_support import assert_close, compare, regions
from hunt.families import FAMILIES
from hunt.search import search
from jax import lax

import jaxkernels
from jaxkernels import linalg
from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cuda import encoding, grid
from jaxkernels._src.fusion.cuda.rolled_operations import OPERATIONS
from jaxkernels._src.routing import cuda_fusion as routing
from jaxkernels.scipy import fft
from support import normal, on_gpu, positive_definite, seeded

pytestmark = [pytest.mark.any_jax, pytest.mark.usefixtures("on_cuda")]

CALL = f"@{encoding.TARGET}"
# One group; groups that all fit on the device; and more than can.
BATCHES = (19, 4001, 300_007) if on_gpu() else (19, 100, 301)


def draw(*shape, dtype="float64"):
    return normal(seeded("cuda", shape), shape, dtype)


def assert_all_fused(function, *arguments, tolerance=1e-9):
    """Kernels have every loop and every call of our targets."""
    text = compare(function, *arguments, tolerance=tolerance)
    assert text.count("@jaxkernels_") == text.count(CALL) > 0
    assert "stablehlo.while" not in text


def teams(*sizes):
    return pytest.mark.parametrize("team", sizes, indirect=True)


@pytest.mark.parametrize(
    ("seed", "team"), [(10, 1), (17, 1), (4, 8), (13, 16), (20, 32)], indirect=["team"]
)
def test_a_drawn_program_gives_the_unfused_results(seed, monkeypatch):
    monkeypatch.setattr(routing, "EXPANSIONS", routing.EXPANSIONS[(0, 0, -2, -1)[seed % 4] :])
    function, arguments = random_programs.draw(seed)
    assert CALL in compare(function, *arguments)


@teams(1, 8)
def test_members_are_read_and_written_in_every_layout():
    def member(short, long, runs, across, flags, z):
        total = short.sum() + long[::7].sum() + runs.sum() + across.sum() + flags.sum() + z.real[0]
        return short * total, long + total, runs - total, across * total, flags ^ (total > 0), z + 1

    axes = (0, 0, 1, 1, 0, 1)
    arguments = [draw(45, 3), draw(45, 171), draw(13, 45, 3), draw(5, 45)]
    arguments += [draw(45, 35) > 0, draw(2, 45, dtype="complex128")]
    with jax.numpy_dtype_promotion("standard"):
        assert_all_fused(jax.vmap(member, axes, axes), *arguments)


@teams(1, 16)
def test_workers_reuse_their_workspace_and_sums_are_repeatable(monkeypatch):
    monkeypatch.setattr(routing, "most_workers", lambda *_: 4)

    def loss(w, xs):
        def member(x):
            return lax.scan(lambda h, _: (jnp.tanh(w @ h + x), h[0]), x, length=90)[1].sum()

        return jax.vmap(member)(xs).mean()

    arguments = (draw(5, 5) / 4, draw(301, 5))
    assert_all_fused(jax.grad(loss), *arguments)
    with jaxkernels.enabled(fuse="always"):
        gradient = jax.jit(jax.grad(loss))
        assert len({np.asarray(gradient(*arguments)).tobytes() for _ in range(3)}) == 1


@teams(1)
def test_shared_parameters_are_parked_across_loops(monkeypatch, tmp_path):
    monkeypatch.setattr(routing, "most_workers", lambda *_: 4)
    monkeypatch.setattr(routing, "FEWEST_PARKED_BYTES", 64)
    monkeypatch.setenv("JAXKERNELS_FUSION_DUMP", str(tmp_path))

    def member(w, gains, x):
        def step(h, _):
            h = jnp.tanh(w @ h + x)
            return lax.cond(w[0, 0] > 0, lambda: w.T @ h, lambda: h * w[1]), h[0]

        h, history = lax.scan(step, x, length=300)
        later = jnp.exp(w) / 9  # First needed between the loops.
        h = lax.fori_loop(0, 7, lambda _, h: jnp.sin(later @ h), later.T @ h + history.mean())
        low = lax.fori_loop(0, 7, lambda _, y: y * gains + 1, jnp.ones_like(h, "float32"))
        return w @ h + low.astype(h.dtype)

    x, gains = draw(60_001 if on_gpu() else 450, 5), np.float32([1, 0.5, 2, 0.25, -1])
    assert_all_fused(jax.vmap(member, (None, None, 0)), draw(5, 5) / 4, gains, x)
    assert any("Parked<double>" in path.read_text() for path in tmp_path.glob("*.cu"))


def voting(x, limit=jnp.inf, complain=None):
    """Every outcome shows in the results. Votes come in heads, bodies and both branches."""

    def shrink(x):
        return lax.while_loop(lambda c: (c[0] > 9).any(), lambda c: (c[0] - 2, c[1] + 1), (x, 0))

    def step(carried):
        x, count, history, flags = carried
        x, trips = lax.cond(
            (x[:, 0] > 8).any(),
            lambda: shrink(x),
            lambda: (x + lax.cond((x < -7).all(), lambda: 2.0, lambda: 1.5), -1),
        )
        if complain:
            x = lax.cond((x[:, 1] > limit).any(), lambda: complain(x), lambda: x)
        history = history.at[:, count].set(x[:, 0] * trips.astype(float))
        return x, count + 1, history, flags ^ (x > 0)

    start = (x, 0, jnp.zeros((len(x), 40)), x > 1)
    return lax.while_loop(lambda c: (c[1] < jnp.where(c[0][:, 0] > 9.9, 21, 12)).any(), step, start)


@teams(1, 8)
@pytest.mark.parametrize("batch", BATCHES)
def test_votes_span_the_batch(batch):
    x = draw(batch, 2)
    x[batch // 2, 0] += 5  # One group decides most votes.
    assert [each.lockstep for each in regions(voting, x)] == [True]
    assert_all_fused(voting, x)


@pytest.mark.parametrize("batch", BATCHES[1:])
def test_an_error_in_one_member_ends_the_votes_and_is_raised(batch):
    def refuse(x):
        raise ValueError("too large")

    def program(x, limit):
        return voting(x, limit, lambda x: jax.pure_callback(refuse, jax.typeof(x), x[0, 0]))

    x = draw(batch, 2)
    x[-1, 1] += 6
    with jaxkernels.enabled(fuse="always"):
        lowered = jax.jit(program).lower(x, 0.0)
    assert CALL in lowered.as_text()
    compiled = lowered.compile()
    assert_close(compiled(x, np.inf), jax.jit(voting)(x))
    with pytest.raises(Exception, match="too large"):
        jax.block_until_ready(compiled(x, 7.5))


def solvers(a, definite, b):
    factor, (lu, pivots) = (
        linalg.cholesky(definite, upper=True),
        jaxkernels.scipy.linalg.lu_factor(a),
    )
    triangular = jax.scipy.linalg.solve_triangular
    return (
        factor,
        lax.linalg.lu(a),
        jaxkernels.scipy.linalg.cho_solve((factor, False), b),
        jaxkernels.scipy.linalg.lu_solve((lu, pivots), b, trans=2),
        triangular(definite, b, trans=2, lower=True, unit_diagonal=True),
        lax.linalg.triangular_solve(definite, b.T, conjugate_a=True),
        linalg.solve(a, b),
        linalg.inv(jnp.stack([a, definite])),
        linalg.det(a),
        linalg.slogdet(a),
    )


def decompositions(a, definite, b):
    w, v = lax.linalg.eigh(definite + jnp.tril(a, -1), lower=False, symmetrize_input=False)[::-1]
    u, s, vh = linalg.svd(a)
    reflectors, tau = jnp.linalg.qr(b, mode="raw")
    products = [
        jaxkernels.lax.linalg.ormqr(reflectors.T, tau, a, left=left, transpose=transpose)
        for left, transpose in ((True, False), (False, False), (True, True))
    ]
    composed = ((v * w[None].astype(v.dtype)) @ v.conj().T, (u * s[None].astype(u.dtype)) @ vh)
    return w, s, composed, products, jnp.linalg.qr(b), linalg.qr(b, mode="complete"), linalg.qr(b.T)


def iterations(a, definite, b):
    """Invariants of results that are not unique."""
    t, z = jaxkernels.scipy.linalg.schur(a, "complex")
    w, v = linalg.eig(a)
    return (
        z @ t @ z.conj().T,
        jnp.abs(w).sum(),
        jnp.abs(a.astype(v.dtype) @ v - v * w[None]),
        jaxkernels.scipy.linalg.hessenberg(a),
        jax.jvp(jaxkernels.scipy.linalg.expm, (a,), (definite,)),
        linalg.eigvalsh(jnp.kron(definite, jnp.eye(2, dtype=a.dtype))),
        linalg.svdvals(b),
        jaxkernels.scipy.linalg.sqrtm(a @ a + definite),
        jaxkernels.scipy.linalg.lu_factor(b),
    )


def structured(a, definite, b):
    scipy, ours = jaxkernels.scipy.linalg, jaxkernels.lax.linalg
    band = jnp.stack([a[0] / 8, jnp.diagonal(definite)])
    return (
        ours.tridiagonal_solve(*a, b),
        scipy.solve_banded((2, 1), jnp.concatenate([a, a[:1]]), b),
        scipy.solveh_banded(band, b),
        scipy.eigvalsh_tridiagonal(a[0].real, a[1, 1:].real),
        ours.tridiagonal(definite),
        ours.cholesky_update(a, b[:, 0]),
        scipy.qr(a, pivoting=True),
        ours.pivoted_cholesky(definite, max_rank=2),
        linalg.rcond(a),
        scipy.ldl(a),
        linalg.cholesky(jnp.kron(definite, jnp.eye(6, dtype=a.dtype))).sum(),
    )


def pencils(a, definite, b):
    scipy = jaxkernels.scipy.linalg
    s, t, _, _, q, z = scipy.ordqz(a, definite, "iuc")
    form, basis, count = scipy.schur(a, sort="lhp")
    w, v = scipy.eig(a, definite)
    return (
        (q @ s @ z.T, q @ t @ z.T, basis @ form @ basis.T, count),
        (jnp.abs(w).sum(), jnp.abs(v).sum()),
        scipy.matrix_balance(a, separate=True),
        scipy.solve_discrete_lyapunov(a / 4, definite),
    )


@pytest.mark.parametrize(
    ("member", "dtype", "unrolled", "team"),
    [
        (solvers, "float32", True, 8),
        (solvers, "complex128", True, 1),
        (solvers, "complex128", False, 1),
        (solvers, "float64", False, 32),
        (decompositions, "complex128", True, 1),
        (decompositions, "float32", False, 1),
        (iterations, "float64", False, 8),
        (structured, "float32", True, 1),
        (pencils, "float64", True, 16),
    ],
    indirect=["team"],
)
def test_linear_algebra_runs_in_the_kernel(member, dtype, unrolled, monkeypatch):
    monkeypatch.setattr(routing, "unrolls", lambda *_: unrolled)
    a, b = draw(6, 3, 3, dtype=dtype), draw(6, 3, 2, dtype=dtype)
    definite = positive_definite(seeded("definite"), (6, 3, 3), dtype)
    definite[1, 2, 2] = np.nan
    assert_all_fused(jax.vmap(member), a, definite, b, tolerance=2000 * np.finfo(dtype).eps)


@teams(1, 8)
def test_eig_still_has_its_operand_when_it_starts_again_without_balancing():
    with jaxkernels.enabled(fuse="always"):
        findings, _ = search("francis-real-balanced", "float32", 4, tuple(FAMILIES), 20, seed=0)
    assert not findings


@teams(8, 32)
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_a_team_shares_tall_factors_long_sums_and_slow_functions(dtype):
    def member(a, b):
        def step(b, _):
            reflectors, tau = jnp.linalg.qr(a * jnp.cos(b)[:, None], mode="raw")
            c = jaxkernels.lax.linalg.ormqr(reflectors.T, tau, b[:, None], transpose=True)[:, 0]
            sizes = jnp.abs(c)
            totals = (
                jnp.exp(c @ a / 50),
                sizes.max(),
                sizes.argmin(),
                jnp.sort(sizes),
                sizes.cumsum(),
            )
            return c.at[sizes.argmax()].set(0) / 2, totals

        return lax.scan(step, b, length=3)

    arguments = draw(11, 37, 3, dtype=dtype), draw(11, 37, dtype=dtype) / 4
    assert_all_fused(jax.vmap(member), *arguments, tolerance=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("shape", "dtype", "team"),
    [((21, 4), "complex128", 8), ((9, 9), "float32", 16), ((40, 2), "float64", 32)],
    indirect=["team"],
)
def test_a_team_holds_a_narrow_qr_in_its_registers(shape, dtype):
    ours = jaxkernels.lax.linalg

    def member(a, b):
        reflectors, tau = jnp.linalg.qr(a, mode="raw")
        products = [
            ours.ormqr(reflectors.T, tau, b if left else b.T, left=left, transpose=transpose)
            for left in (True, False)
            for transpose in (True, False)
        ]
        forms = [jaxkernels.linalg.qr(a, mode) for mode in ("reduced", "complete", "r")]
        return reflectors, tau, products, forms, ours.householder_product(reflectors.T, tau[:-1])

    a = np.array(draw(7, *shape, dtype=dtype))
    a[1], a[2, :, 0], a[3] = np.triu(a[1]), 0, a[3] * np.finfo(dtype).tiny ** 0.7
    b = draw(7, shape[0], 3, dtype=dtype)
    assert_all_fused(jax.vmap(member), a, b, tolerance=200 * np.finfo(dtype).eps)


@teams(8)
def test_a_team_sees_its_own_writes_to_the_workspace(monkeypatch):
    monkeypatch.setattr(grid, "shared_room", lambda *_: 0)

    def member(a):
        b = jnp.sin(a) @ a
        columns = [jnp.outer(jnp.cos(a).ravel(), b[:, j]) for j in range(5)]
        return jnp.linalg.solve(sum(x.T @ x for x in columns) + jnp.eye(5), b)

    assert_all_fused(jax.vmap(member), draw(50, 5, 5))


@teams(1, 8)
def test_short_cosine_and_sine_transforms():
    def member(x, z):
        kinds = [(f, type) for f in (fft.dct, fft.idst) for type in (1, 2, 3, 4)]
        sums = [f(jnp.sin(x), type, norm="ortho") + f(x, type) for f, type in kinds]
        return sums, fft.dctn(z * z)

    assert_all_fused(jax.vmap(member), draw(40, 5), draw(40, 3, 17, dtype="complex128"))


@teams(32)
def test_arrays_that_outgrow_shared_memory_and_a_program_with_no_batch():
    def program(x):
        def step(_, x):
            return jnp.tanh(jnp.roll(x, 1, 0).T + jnp.roll(x, 2, 1)) - x.mean()

        return lax.fori_loop(0, 3, step, x)

    assert_all_fused(program, draw(83, 83))


@pytest.mark.skipif(not on_gpu(), reason="the CPU's targets change their method at other orders")
@pytest.mark.parametrize(("n", "dtype"), [(8, "float32"), (6, "float64"), (4, "complex64")])
def test_vectors_have_the_targets_signs(n, dtype):
    def member(a):
        return linalg.eigh(a + a.T.conj()), linalg.svd(a)

    assert_all_fused(jax.vmap(member), draw(9, n, n, dtype=dtype), tolerance=1e-3)


@pytest.mark.skipif(not on_gpu(), reason="the emulator divides as C++ does")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_substitution_divides_correctly_over_the_whole_range(dtype):
    info, rng = np.finfo(dtype), seeded("quotients")
    edges = np.array([0, info.smallest_subnormal, info.tiny, 1, 3, info.max, np.inf, np.nan], dtype)
    edges = np.concatenate([edges, np.nextafter(edges, 0)])
    edges = np.concatenate([edges, -edges])
    drawn = rng.integers(0, 256, (2, 100_000 * info.bits // 8), np.uint8).view(dtype)
    x, y = np.concatenate([np.reshape(np.meshgrid(edges, edges), (2, -1)), drawn], 1)
    solve = jax.jit(jax.vmap(lambda a, b: jax.scipy.linalg.solve_triangular(a, b)))
    with jaxkernels.enabled(fuse="always"):
        lowered = solve.lower(y[:, None, None], x[:, None])
    assert CALL in lowered.as_text()
    actual = np.asarray(lowered.compile()(y[:, None, None], x[:, None]))[:, 0]
    with np.errstate(all="ignore"):
        expected = x / y
        is_usual = np.minimum(abs(x), abs(expected)) > info.tiny / info.eps**2
    np.testing.assert_array_equal(actual[is_usual], expected[is_usual])
    np.testing.assert_allclose(actual, expected, rtol=2 * info.eps, atol=info.smallest_subnormal)
    known = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[known]), np.signbit(expected[known]))


def test_a_thread_can_run_every_target_of_both_platforms():
    host, cuda = (registry.LIBRARIES[name].targets.keys() for name in ("cpu", "cuda"))
    apart = {"jaxkernels_matmul", "jaxkernels_dct", "jaxkernels_lu_pivots_to_permutation"}
    assert (host & cuda) - apart == {f"jaxkernels_{name}" for name in OPERATIONS}


@pytest.mark.parametrize(
    ("function", "shape", "reason"),
    [
        (linalg.inv, (48, 48), "too large for a warp"),
        (linalg.eigh, (7, 7), "its vectors could have other signs"),
    ],
)
def test_what_a_warp_cannot_hold_ends_a_region(function, shape, reason):
    with jaxkernels.enabled(fuse="always"):
        explanation = jaxkernels.explain(lambda a: function(jnp.sin(a)), draw(40, *shape))
    assert reason in repr(explanation)


@pytest.mark.skipif(not on_gpu(), reason="needs a GPU")
@pytest.mark.parametrize("batch", BATCHES[1:])
def test_a_command_buffer_replays_votes_on_new_data(batch):
    capturing = {"xla_gpu_enable_command_buffer": "CUSTOM_CALL", "xla_gpu_graph_min_graph_size": 1}
    x, stock = draw(batch, 2), jax.jit(voting)
    with jaxkernels.enabled(fuse="always"):
        compiled = jax.jit(voting).lower(x).compile(capturing)
    for shift in (0, 3, -2, 0):
        assert_close(compiled(x + shift), stock(x + shift))


def test_a_negation_in_a_chain_of_maxima_keeps_its_sign():
    """XLA's own code loses it on Hopper, so NumPy is the reference."""

    def step(xp, x):
        largest = xp.maximum(xp.maximum(x[:, 0], -x[:, 1]), x[:, 2])
        return xp.stack([largest - 7, x[:, 0], x[:, 1]], 1)

    expected = x = seeded().integers(-99, 99, (40, 3), np.int32)
    for _ in range(20):
        expected = step(np, expected)
    with jaxkernels.enabled(fuse="always"):
        lowered = jax.jit(lambda x: lax.fori_loop(0, 20, lambda _, x: step(jnp, x), x)).lower(x)
        assert CALL in lowered.as_text()
        np.testing.assert_array_equal(lowered.compile()(x), expected)
