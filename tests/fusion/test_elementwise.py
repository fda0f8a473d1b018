"""Each elementwise operation, fused: against XLA at its edge values, and for its accuracy."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from fusion_support import on_the_cpu
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib.mlir.dialects import chlo, stablehlo

import jaxkernels
from jaxkernels._src.fusion.scalars import inlining, rules
from support import on_gpu

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, about overflow and NaN.
]

FLOATS = [np.float32, np.float64]
COMPLEXES = [np.complex64, np.complex128]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def emitting(build, dtype_of=lambda dtype: dtype):
    """A function that lowers to one operation, which not every version of JAX emits."""
    primitive = Primitive(build.__name__)
    primitive.def_abstract_eval(lambda x, *_: x.update(dtype=dtype_of(x.dtype)))
    mlir.register_lowering(primitive, lambda _, *operands: [build(*operands)])
    return primitive.bind


def named(names):
    return {name: getattr(lax, name) for name in names.split() if hasattr(lax, name)}


def together(functions):
    return lambda *args: {name: function(*args) for name, function in functions.items()}


def fused(program, *args):
    with jaxkernels.enabled(fuse="always"):
        lowered = jax.jit(program).lower(*args)
        results = lowered.compile()(*args)
    text = lowered.as_text()
    assert "jaxkernels_fused" in text
    left_to_xla = rules.NAMES & set(re.findall(r"(?:hlo\.|custom_call @)(\w+)", text))
    assert not left_to_xla
    return jax.tree.map(np.asarray, results)


def grid(*axes):
    return [each.ravel() for each in np.meshgrid(*axes)]


def agree(ours, stock, ulps):
    """A complex number's rounding errors are measured against its larger part."""
    if stock.dtype.kind not in "fc":
        return ours == stock
    info = np.finfo(stock.dtype)
    pairs = [(ours.real, stock.real), (ours.imag, stock.imag)]
    size = np.maximum(*(np.where(np.isfinite(part), abs(part), 0) for _, part in pairs))
    size = np.maximum(size, info.tiny * on_gpu())  # The last place of a subnormal number.
    result = True
    for x, y in pairs:
        close = (x == y) | (abs(x - y) <= ulps * info.eps * size)
        same_zero = (x != 0) | (y != 0) | (np.signbit(x) == np.signbit(y))
        result &= (close & same_zero) | (np.isnan(x) & np.isnan(y))
    return result


def assert_like_xla(functions, *args, ulps=0, excused=None):
    """`excused` says, by name and given the arguments, where XLA is not the reference."""
    ours = fused(together(functions), *args)
    failures = []
    for name, stock in jax.jit(together(functions))(*args).items():
        stock = np.asarray(stock)
        assert ours[name].dtype == stock.dtype
        passed = agree(ours[name], stock, ulps)
        if excused and name in excused:
            passed |= excused[name](*args)
        failures += [
            f"{name}({', '.join(str(x[i]) for x in args)}) is {ours[name][i]}, not {stock[i]}"
            for i in np.flatnonzero(~passed)[:5]
        ]
    assert not failures, "\n".join(failures)


def approximated_by_xla(name):
    """On a GPU, its float32 quotients and roots are not correctly rounded."""
    return {name: lambda x, *_: on_gpu() and x.dtype == np.float32}


def signed(sizes, dtype):
    sizes = np.array(sizes, dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def float_edges(dtype):
    info = np.finfo(dtype)
    halves = [0.5 - info.eps / 4, 0.5, 1.5, 2.5, 0.5 / info.eps + 0.5]
    near_overflow = [87.0, 88.5, 89.0, 100.0, 708.0, 709.5, 710.0, 711.0]
    ordinary = [0.3, 1 - info.eps / 2, 1, 1 + info.eps, 2, 3, 7, 1e10, 1e30, 1 / info.eps + 1]
    extreme = [0, 4 * info.tiny, info.eps, info.max, np.inf]
    extreme += [info.tiny / 8] * on_gpu()  # A GPU keeps subnormal numbers.
    return signed(halves + near_overflow + ordinary + extreme, dtype)


def complex_edges(parts, dtype):
    re, im = grid(parts, parts)
    result = re.astype(dtype)
    result.imag = im
    return result


def integer_edges(dtype):
    info = np.iinfo(dtype)
    small = [0, 1, 2, 3, 7, 63, 64, 100, info.bits - 1, info.bits, info.bits + 1]
    large = [info.min, info.min + 1, info.max // 3, info.max // 2 + 1, info.max - 1, info.max]
    return np.array(small + large + [-x for x in small if info.min], dtype)


COMPARISONS = named("eq ne lt le gt ge")
CONVERSIONS = {
    f"to {np.dtype(dtype)}": functools.partial(lax.convert_element_type, new_dtype=dtype)
    for dtype in [np.bool_, *INTEGERS, *FLOATS, *COMPLEXES]
}
CHOICES = {
    "select": lambda x, y: lax.select(lax.eq(x, y), lax.add(x, y), y),
    **named("min max"),
}


def with_constants(functions, constants):
    """Each has shortcuts of its own."""

    def bind(function, constant):
        return lambda x: function(x, lax.full_like(x, constant))

    return {
        f"{name} with {constant}": bind(function, constant)
        for name, function in functions.items()
        for constant in constants
    }


def test_booleans():
    functions = named("bitwise_and bitwise_or bitwise_xor min max") | COMPARISONS
    functions |= {"add": emitting(stablehlo.add), "multiply": emitting(stablehlo.multiply)}
    unary = CONVERSIONS | {"not": lax.bitwise_not}
    functions |= {name: lambda x, _, f=function: f(x) for name, function in unary.items()}
    assert_like_xla(functions, *grid(*[np.array([False, True] * 3)] * 2))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    binary = named("add sub mul div rem mulhi bitwise_and bitwise_or bitwise_xor shift_left")
    binary |= named("shift_right_logical shift_right_arithmetic") | COMPARISONS | CHOICES
    binary["power"] = jnp.power
    binary["clamp"] = lambda x, y: lax.clamp(y, x, lax.full_like(x, 7))
    unary = named("neg sign bitwise_not population_count clz square") | CONVERSIONS
    unary |= with_constants(named("div rem shift_left shift_right_arithmetic"), [0, 1, 7, 64])
    if np.issubdtype(dtype, np.signedinteger):
        unary |= {"abs": lax.abs} | with_constants(named("div rem"), [-1])
    functions = binary | {name: lambda x, _, f=function: f(x) for name, function in unary.items()}
    assert_like_xla(functions, *grid(*[integer_edges(dtype)] * 2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_functions_of_one_float(dtype):
    functions = named("neg abs sign floor ceil is_finite sqrt square") | CONVERSIONS
    for method in lax.RoundingMethod:
        functions[method.name] = functools.partial(lax.round, rounding_method=method)
    for bits in [(5, 10), (8, 7), (4, 3), (2, 1), (8, 23), (11, 30), (11, 52)]:
        functions[f"reduce to {bits}"] = lambda x, bits=bits: lax.reduce_precision(x, *bits)
    unsigned = f"u{np.dtype(dtype).itemsize}"
    functions["bitcast"] = lambda x: lax.bitcast_convert_type(x, unsigned)
    functions |= with_constants(named("min max"), [0.0, -0.0, 1, np.inf, np.nan])
    functions |= with_constants(named("nextafter"), [np.inf, -np.inf, 0])
    limits = [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0, 1)]
    x = np.concatenate([float_edges(dtype), signed([*limits, 65519, 65520, 6e-5], dtype)])
    assert_like_xla(functions, x, excused=approximated_by_xla("sqrt"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_functions_of_two_floats(dtype):
    functions = named("add sub mul div rem nextafter complex") | COMPARISONS | CHOICES
    functions["clamp"] = lambda x, y: lax.clamp(y, x, lax.full_like(x, 7))
    functions["total order"] = lax.lt_to_p.bind
    assert_like_xla(functions, *grid(*[float_edges(dtype)] * 2), excused=approximated_by_xla("div"))


@pytest.mark.skipif(not on_gpu(), reason="elsewhere XLA's are the reference")
def test_quotients_and_roots_are_correctly_rounded():
    x, y = grid(*[float_edges(np.float32)] * 2)
    ours = fused(lambda x, y: (lax.div(x, y), lax.sqrt(x)), x, y)
    assert agree(ours[0], x / y, 0).all()
    assert agree(ours[1], np.sqrt(x), 0).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_next_after_steps_through_subnormals(dtype):
    def thrice(x, target):
        return functools.reduce(lax.nextafter, [target] * 3, x)

    functions = with_constants({"thrice": thrice}, [np.inf, -np.inf, 1])
    ours = fused(together(functions), x := signed([0, np.finfo(dtype).tiny, 2], dtype))
    for result, target in zip(map(ours.get, functions), [np.inf, -np.inf, 1], strict=True):
        np.testing.assert_array_equal(
            result, functools.reduce(np.nextafter, [dtype(target)] * 3, x)
        )


ELEMENTARY = "exp expm1 exp2 log log1p log2 logistic rsqrt cbrt sin cos tan asin acos atan"
HYPERBOLIC = "sinh cosh tanh asinh acosh atanh"
SPECIAL = named("erf lgamma digamma") | {
    "erfc": emitting(chlo.erfc),
    "erf_inv": emitting(chlo.erf_inv),
    "bessel_i1e": emitting(chlo.bessel_i1e),
}
# These tests are about special values. Some of XLA's finite results are only this accurate.
ROUGHLY = 1000


@pytest.mark.parametrize("dtype", FLOATS)
def test_edges_of_functions_of_one_float(dtype):
    functions = named(f"{ELEMENTARY} {HYPERBOLIC}") | SPECIAL
    functions["logistic as one operation"] = emitting(stablehlo.logistic)
    excused = {
        # Some versions of XLA lose all accuracy near the zeros, or near the ends of the domain.
        "lgamma": lambda x: (abs(x - 1) < 1e-6) | ((x == 2) & on_gpu()),
        "erf_inv": lambda x: (abs(x) > 0.999) & (abs(x) < 1),
        "digamma": lambda x: x == 0,  # NaN in some versions, and infinite in others.
    }
    assert_like_xla(functions, float_edges(dtype), ulps=ROUGHLY, excused=excused)


EXPONENTS = [0, 1, 2, 3, 4, 5, -1, -2, -3, 0.5, -0.5, 1.5, -1.5, 0.2, -0.98, 2.5, np.inf, np.nan]


@pytest.mark.parametrize("dtype", FLOATS)
def test_edges_of_powers_and_angles(dtype):
    assert_like_xla(named("pow atan2"), *grid(*[float_edges(dtype)] * 2), ulps=4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_constant_exponents(dtype):
    x = np.concatenate([float_edges(dtype), every_size(np.random.default_rng(0), dtype)])
    functions = with_constants({"pow": lax.pow}, EXPONENTS)
    ours = fused(together(functions), x)
    for name, exponent in zip(functions, EXPONENTS, strict=True):
        stock = np.asarray(jax.jit(lax.pow)(x, np.full_like(x, exponent)))
        assert agree(ours[name], stock, ulps=3).all(), name


@pytest.mark.parametrize("dtype", FLOATS)
def test_edges_of_zeta_and_polygamma(dtype):
    orders = np.array([-2, 0, 0.5, 1, 1.5, 2, 3, 6, np.nan], dtype)
    points = signed([0, 0.25, 1, 2, 2.75, 100, np.inf], dtype)
    excused = {  # Versions of XLA differ.
        "zeta": lambda order, x: (order > 1) & (x == np.inf),
        "polygamma": lambda order, x: np.where(order == 0, x == 0, x == np.inf),
    }
    assert_like_xla(named("zeta polygamma"), *grid(orders, points), ulps=ROUGHLY, excused=excused)


COMPLEX_FUNCTIONS = named("exp expm1 log log1p sqrt rsqrt tanh tan sign square neg conj real imag")
COMPLEX_FUNCTIONS["abs"] = emitting(stablehlo.abs, lambda dtype: np.finfo(dtype).dtype)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_edges_of_functions_of_one_complex_number(dtype):
    info = np.finfo(dtype)
    parts = signed([0, 1e-10, 0.5, 1, 2.5, 1000, info.max / 4, np.inf], info.dtype)
    functions = COMPLEX_FUNCTIONS | {"narrow": CONVERSIONS["to complex64"]}
    excused = {"exp": lambda z: np.isinf(z.real) & ~np.isfinite(z.imag)}  # Versions of XLA differ.
    if on_gpu():  # The sign of a zero follows that of a NaN, which a GPU does not keep.
        excused["rsqrt"] = lambda z: np.isinf(z.real) & np.isnan(z.imag)
    assert_like_xla(functions, complex_edges(parts, dtype), ulps=ROUGHLY, excused=excused)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_edges_of_functions_of_two_complex_numbers(dtype):
    z = complex_edges(np.array([0, 1, -2, np.inf, -np.inf, np.nan]), dtype)
    assert_like_xla(named("add sub mul div pow eq ne") | CHOICES, *grid(z, z), ulps=20)


# Accuracy.

SAMPLES = 4000
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 60, reason="the reference needs more precision than float64"
)


def every_size(rng, dtype, low=None, high=None):
    info = np.finfo(dtype)
    exponents = rng.uniform(low or info.minexp, high or info.maxexp - 0.01, SAMPLES)
    return (rng.choice([-1, 1], SAMPLES) * 2.0**exponents).astype(dtype)


def samples(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    parts = [rng.uniform(-end, end, SAMPLES) for end in (1, 3, 12, 30, 1.01 * np.log(info.max))]
    parts += [every_size(rng, dtype), every_size(rng, dtype, -30, 30)]
    parts += [1 + every_size(rng, dtype, -info.nmant, -1)]
    parts += [np.round(every_size(rng, np.float64, 1, 26)) * (np.pi / 2)]
    parts += [[6381956970095103 * 2.0**797, 16367173 * 2.0**72]]  # The nearest to such multiples.
    return np.concatenate(parts).astype(dtype)


def error_in_ulps(result, exact):
    """The worst, among results that are well within range. The others must be out of range too."""
    info, size = np.finfo(result.dtype), abs(exact)
    assert not np.isfinite(result[~(size <= exact.real.dtype.type(info.max) * 1.5)]).any()
    assert (abs(result[size < info.tiny]) <= info.tiny).all()
    normal = (size > 2 * info.tiny) & (size < info.max / 2)
    assert normal.sum() > 100
    unit = np.ldexp(np.ones_like(size), np.frexp(size)[1] - 1 - info.nmant)
    return float((abs(result - exact) / unit)[normal].max())


def assert_accurate(cases, *args):
    """`cases` holds, by name: the function, a more precise one, and the limit in ulps."""
    ours = fused(together({name: case[0] for name, case in cases.items()}), *args)
    wide = [x.astype(np.result_type(x, np.longdouble)) for x in args]
    errors = {name: error_in_ulps(ours[name], case[1](*wide)) for name, case in cases.items()}
    assert not {name: error for name, error in errors.items() if not error <= cases[name][2]}


@on_the_cpu
@needs_long_double
@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_of_elementary_functions(dtype):
    limits = {"exp": 1.1, "cbrt": 1, "acos": 1.5, "log": 1.6, "atan": 1.6, "log1p": 2, "cosh": 2}
    limits |= dict.fromkeys(["expm1", "sin", "cos", "asin", "sinh", "asinh", "acosh", "atanh"], 2.5)
    limits |= {"tanh": 3, "tan": 4}
    if hasattr(stablehlo, "exp2"):  # Otherwise JAX writes them with exp and log.
        limits |= {"exp2": 1.2, "log2": 2}
    cases = {
        name: (getattr(lax, name), getattr(np, re.sub("^a", "arc", name)), limit)
        for name, limit in limits.items()
    }
    cases["logistic"] = (emitting(stablehlo.logistic), lambda x: 1 / (1 + np.exp(-x)), 2.5)
    assert_accurate(cases, samples(dtype))


@on_the_cpu
@needs_long_double
@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_of_functions_of_two_floats(dtype):
    rng, x = np.random.default_rng(1), samples(dtype)
    x = x[np.isfinite(x)]
    # Half of the exponents spread the powers over the whole range.
    spread = rng.uniform(-1.01, 1.01, x.size) * np.log(np.finfo(dtype).max) / np.log(abs(x))
    x, y = np.concatenate([x, abs(x)]), np.concatenate([rng.permutation(x), spread.astype(dtype)])
    cases = {
        "pow": (lax.pow, np.power, 1.5),
        "atan2": (lax.atan2, np.arctan2, 2),
        "rem": (lax.rem, np.fmod, 0),
    }
    assert_accurate(cases, x, y)


@on_the_cpu
@needs_long_double
@pytest.mark.parametrize("dtype", FLOATS)
def test_exponentials_reach_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    ends = np.array([np.log(info.tiny), np.log(info.max), np.log(info.max) + np.log(2)], dtype)
    x = (ends + np.spacing(ends) * np.arange(-4, 5, dtype=dtype)[:, None]).ravel()
    for name, ours in fused(together(named("exp expm1 sinh cosh")), x).items():
        exact = getattr(np, name)(np.longdouble(x)).astype(dtype)
        assert agree(ours, np.where(abs(exact) < info.tiny, 0, exact), ulps=2).all(), name


def in_float64(function):
    return lambda *args: function(*(x.astype(np.float64) for x in args))


@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_of_special_functions(dtype):
    """For float64, the references have errors of their own."""
    slack = 3 if dtype == np.float64 else 0
    references = {
        "erf": (np.vectorize(math.erf), 1.5),
        "erfc": (np.vectorize(math.erfc), 5),
        "erf_inv": (scipy.special.erfinv, 3),
        "bessel_i1e": (scipy.special.i1e, 9),
    }
    cases = {
        name: (SPECIAL[name], in_float64(reference), limit + slack)
        for name, (reference, limit) in references.items()
    }
    assert_accurate(cases, samples(dtype))


def reflected_digamma(x):
    """SciPy's own reflection loses accuracy just above a negative integer."""
    cotangent = 1 / np.tan(np.longdouble(x - np.round(x)) * np.arccos(np.longdouble(-1)))
    return np.where(
        x < 0, scipy.special.digamma(1 - x) - np.pi * cotangent, scipy.special.digamma(x)
    )


@on_the_cpu
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["lgamma", "digamma"])
def test_accuracy_of_gamma_functions(name, dtype):
    x = samples(dtype)
    x = x[(x > -30) & (x < 1e30) & (x != np.round(x))]
    exact = {"lgamma": scipy.special.gammaln, "digamma": reflected_digamma}[name](np.float64(x))
    size = abs(exact)
    if dtype == np.float64:
        # Near the zeros, SciPy's error is absolute, and so is that of our reflection.
        size = np.maximum(size, np.where(x < 0, 4, 1))
    error = abs(fused(SPECIAL[name], x) - exact) / size
    assert error.max() <= 4 * np.finfo(dtype).eps


@on_the_cpu
def test_gamma_functions_are_accurate_beside_their_zeros():
    step, euler = 2.0**-40 * np.arange(-8, 9), 0.5772156649015329
    zeta_2 = np.pi**2 / 6
    at_one, at_two = np.split(fused(lax.lgamma, np.concatenate([1 + step, 2 + step])), 2)
    np.testing.assert_allclose(at_one, step * (-euler + step * zeta_2 / 2), rtol=1e-15)
    np.testing.assert_allclose(at_two, step * (1 - euler + step * (zeta_2 - 1) / 2), rtol=1e-15)


@pytest.mark.parametrize("dtype", FLOATS)
def test_accuracy_of_zeta_and_polygamma(dtype):
    rng = np.random.default_rng(2)
    order, x = rng.integers(2, 6, SAMPLES).astype(dtype), rng.uniform(0, 30, SAMPLES).astype(dtype)
    cases = {
        "zeta": (lax.zeta, in_float64(scipy.special.zeta), 12),
        "polygamma": (lax.polygamma, in_float64(scipy.special.polygamma), 12),
    }
    assert_accurate(cases, order, x)


@needs_long_double
@pytest.mark.parametrize("dtype", COMPLEXES)
def test_accuracy_of_complex_functions(dtype):
    rng, part = np.random.default_rng(3), np.finfo(dtype).dtype
    z, w = (
        (every_size(rng, part, -12, 4) + 1j * every_size(rng, part, -12, 4)).astype(dtype)
        for _ in range(2)
    )
    references = {name: getattr(np, name) for name in ["exp", "log", "sqrt", "tanh", "tan", "abs"]}
    references |= {
        "expm1": lambda z: 2 * np.exp(z / 2) * np.sinh(z / 2),
        "log1p": lambda z: 2 * np.arctanh(z / (2 + z)),
        "rsqrt": lambda z: 1 / np.sqrt(z),
        "sign": lambda z: z / abs(z),
    }
    cases = {
        name: (lambda z, _, f=COMPLEX_FUNCTIONS[name]: f(z), lambda z, _, f=exact: f(z), limit)
        for name, exact in references.items()
        for limit in [8 if name.startswith("tan") else 5]
    }
    assert_accurate(cases | {"div": (lax.div, np.divide, 4)}, z, w)


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this version of JAX has no fma")
@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype):
    rng, info = np.random.default_rng(4), np.finfo(dtype)
    x, y = every_size(rng, dtype, -60, 60), every_size(rng, dtype, -60, 60)
    cancelling = -x * y * (1 + every_size(rng, dtype, -info.nmant, 2))
    # Products that lie midway between two floats, which the smallest addend must tip.
    odd = (2 * rng.integers(2 ** (info.nmant - 2), 2**info.nmant, SAMPLES) + 1).astype(dtype)
    random = [(x, odd), (y, np.full_like(x, 3)), (cancelling, every_size(rng, dtype, high=-2))]
    edges = grid(*[signed([0, info.tiny, 1.5, info.max, np.inf], dtype)] * 3)
    args = [np.concatenate([*parts, edge]) for parts, edge in zip(random, edges, strict=True)]
    assert_like_xla({"fma": lax.fma}, *args)


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_deviates_are_stock_up_to_rounding(dtype):
    def draw(key):
        return jax.random.normal(key, dtype=dtype)

    keys = jax.random.split(jax.random.PRNGKey(0), 20_000)
    ours, stock = fused(jax.vmap(draw), keys), np.asarray(jax.jit(jax.vmap(draw))(keys))
    # Elsewhere, older versions of XLA are 20 to 90 ulps from the exact value.
    is_accurate = (abs(stock) < 2) & (abs(abs(stock) - 0.85) > 0.2)
    assert agree(ours, stock, ulps=5)[is_accurate].all()
    assert agree(ours, stock, ulps=ROUGHLY).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_calls_give_the_same_results_as_inlined_code(dtype, monkeypatch):
    functions = named("exp expm1 log log1p tanh sin cos erf lgamma")
    functions["pow"] = lambda x: lax.pow(x, x)
    inlined = fused(together(functions), float_edges(dtype))
    monkeypatch.setattr(inlining, "_BUDGET", 0)
    np.testing.assert_equal(fused(together(functions), float_edges(dtype)), inlined)


def test_other_types_are_left_to_xla():
    half, single, double = map(np.dtype, (jnp.bfloat16, np.float32, np.float64))
    assert rules.supports("convert", [single], double)
    assert not rules.supports("convert", [single], half)
    assert not rules.supports("add", [half, half], half)
    assert not rules.supports("bitcast_convert", [double], single)
    assert not rules.supports("asin", [np.dtype(np.complex64)], np.dtype(np.complex64))


def test_every_operation_has_a_cost():
    for op in rules.NAMES:
        for dtype in map(np.dtype, [np.bool_, np.int32, *FLOATS, np.complex64]):
            if rules.supports(op, [dtype], dtype):
                assert 0 <= rules.cost(op, dtype) < 3000
    double = np.dtype(np.float64)
    assert (
        rules.cost("add", double) < rules.cost("exponential", double) < rules.cost("power", double)
    )
