"""The largest matrices that the CUDA targets take."""

import dataclasses

from jaxkernels._src.core.problem import Problem


@dataclasses.dataclass(frozen=True)
class Limit:
    """The largest matrix that a CUDA target takes."""

    dims: str  # The signature's letters for the matrix's sides.
    side: int = 128

    def exceeded_by(self, problem: Problem) -> str | None:
        if max(problem.sizes[letter] for letter in self.dims) > self.side:
            return f"the CUDA kernel takes matrices up to {self.side}x{self.side}"
        return None


@dataclasses.dataclass(frozen=True)
class AreaLimit:
    """For CUDA targets that take tall and wide matrices as well as square ones."""

    dims: str  # The signature's letters for the matrix's sides.
    vector_counts: str = ""  # And for how many vectors each unitary result has.
    side: int = 128
    most_vectors: int = 256

    def exceeded_by(self, problem: Problem) -> str | None:
        rows, columns = (max(problem.sizes[letter], 1) for letter in self.dims)
        if rows * columns > self.side**2:
            return f"the CUDA kernel takes matrices up to the area of {self.side}x{self.side}"
        if any(problem.sizes[letter] > self.most_vectors for letter in self.vector_counts):
            return f"the CUDA kernel forms full bases up to order {self.most_vectors}"
        return None


CUDA_LIMITS: dict[str, Limit | AreaLimit] = {
    "jaxkernels_potrf": Limit("n"),
    "jaxkernels_potrs": Limit("n"),
    "jaxkernels_getrf": Limit("mn"),
    "jaxkernels_getrs": Limit("n"),
    "jaxkernels_gesv": Limit("n"),
    "jaxkernels_inv": Limit("n"),
    "jaxkernels_det": Limit("n"),
    "jaxkernels_slogdet": Limit("n"),
    "jaxkernels_trsm": Limit("n"),
    "jaxkernels_lu_pivots_to_permutation": Limit("n"),
    "jaxkernels_expm": Limit("n"),
    "jaxkernels_expm_frechet": Limit("n"),
    "jaxkernels_geqrf": AreaLimit("mn"),
    "jaxkernels_orgqr": AreaLimit("mn"),
    "jaxkernels_ormqr": AreaLimit("mk"),
    "jaxkernels_qr": AreaLimit("mn", "p"),
    "jaxkernels_syevd": Limit("n"),
    "jaxkernels_gesdd": AreaLimit("mn", "pq"),
}
