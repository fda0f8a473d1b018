"""The operation in csrc/algorithms/ops that a kernel runs for a call that is not unrolled."""

from typing import NamedTuple


class Operation(NamedTuple):
    header: str
    name: str  # Of the class, without "Operation".
    arguments: str = ""  # What its constructor takes after the plan.
    room: float = 1.2  # Its arrays over its operands, or its results if those are larger.

    @property
    def maker(self) -> str:
        arguments = ", ".join(filter(None, ["plan", self.arguments]))
        return f"[](auto& plan) {{ return {self.name}Operation({arguments}); }}"


def _substitution(sweeps: str, columns: str = "plan.Size('k'), false") -> Operation:
    return Operation("substitution", "Substitution", f"{sweeps}, {columns}", room=1.6)


_LEFT, _TRANSPOSE, _CONJUGATE, _LOWER = (
    f'plan.Flag("{name}")' for name in ("left", "transpose", "conjugate", "lower")
)

OPERATIONS = {
    "potrf": Operation("cholesky", "Cholesky"),
    "getrf": Operation("lu", "Lu", "LuGoal::kFactors"),
    "gesv": Operation("lu", "Lu", "LuGoal::kSolve", room=1.6),
    "inv": Operation("lu", "Lu", "LuGoal::kInverse", room=2),
    "det": Operation("lu", "Lu", "LuGoal::kDet"),
    "slogdet": Operation("lu", "Lu", "LuGoal::kSlogdet"),
    "potrs": _substitution(f"CholeskySweeps({_LOWER})"),
    "getrs": _substitution(f"LuSweeps({_TRANSPOSE}, {_CONJUGATE})"),
    "trsm": _substitution(
        f"TriangularSweeps({_LOWER}, {_TRANSPOSE} == {_LEFT}, {_CONJUGATE}, "
        'plan.Flag("unit_diagonal"))',
        f"plan.Size({_LEFT} ? 'c' : 'r'), !{_LEFT}",
    ),
    "geqrf": Operation("qr", "Qr", "QrGoal::kReflectors"),
    "orgqr": Operation("qr", "Qr", "QrGoal::kQ", room=2),
    "qr": Operation("qr", "Qr", "QrGoal::kFactors"),
    "ormqr": Operation("multiply_by_q", "MultiplyByQ", room=1.6),
    "syevd": Operation("eigh", "Eigh", room=4.5),
    "gesdd": Operation("svd", "Svd", room=4.5),
    "gehrd": Operation("hessenberg", "Hessenberg"),
    "gees": Operation("schur", "Schur"),
    "geev": Operation("eig", "Eig", room=2),
    "expm": Operation("exponential", "Exponential", "false", room=6),
    "expm_frechet": Operation("exponential", "Exponential", "true", room=6),
    "trsqrt": Operation("triangular_root", "TriangularRoot"),
    "trlog": Operation("triangular_logarithm", "TriangularLogarithm", room=3),
    "trsyl": Operation("sylvester", "Sylvester"),
    "trstein": Operation("stein", "Stein", room=1.4),
    "gtsv": Operation("tridiagonal_solve", "TridiagonalSolve"),
    "gbtrf": Operation("band_lu", "BandLu"),
    "gbtrs": Operation("band_lu", "BandLuSolve"),
    "pbtrf": Operation("band_cholesky", "BandCholesky"),
    "pbtrs": Operation("band_cholesky", "BandCholeskySolve"),
    "stev": Operation("tridiagonal_eigh", "TridiagonalEigh", room=4),
    "sytrd": Operation("tridiagonal_form", "TridiagonalForm"),
    "cholesky_update": Operation("cholesky_update", "CholeskyUpdate"),
    "geqp3": Operation("pivoted_qr", "PivotedQr"),
    "pstrf": Operation("pivoted_cholesky", "PivotedCholesky", room=2),
    "gecon": Operation("condition", "Condition"),
    "ldl": Operation("ldl", "Ldl"),
    "gebal": Operation("balance", "Balance"),
    "trsen": Operation("reorder_schur", "ReorderSchur"),
    "gges": Operation("generalized_schur", "GeneralizedSchur"),
    "tgsen": Operation("generalized_schur", "GeneralizedReorder"),
    "tgevc": Operation("pencil_vectors", "PencilVectors", room=2),
}
