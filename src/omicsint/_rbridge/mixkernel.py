"""mixKernel's STATIS-, full- and sparse-UMKL."""

import numpy as np

from omicsint._errors import InputError
from omicsint._rbridge.screening import RResult, screen_kernels
from omicsint._rbridge.session import call_r

_R_METHOD_NAMES = {"statis": "STATIS-UMKL", "full": "full-UMKL", "sparse": "sparse-UMKL"}
# Blocks are named by index, because a modality's name could collide with an argument.
_COMBINE_SOURCE = """function(grams, settings) {
  blocks <- lapply(grams, mixKernel::compute.kernel, kernel.func = "kidentity")
  names(blocks) <- paste0("block", seq_along(blocks))
  do.call(mixKernel::combine.kernels, c(blocks, settings))$weights
}"""
_ZERO_TOLERANCE = 1e-14  # A diagonal entry below this fraction of the largest is a rounded zero.
_ABSENT_OFFSET = 1e-10  # Separates absent from present samples, so that rounding does not make them neighbours.


def combine_kernels(grams: np.ndarray, *, method: str, knn: int = 5, rho: float = 20.0) -> RResult:
    """Learn kernel weights with mixKernel's `combine.kernels`. The parameters are those of `kernels.fuse_weights`.

    References
    ----------
    Mariette and Villa-Vialaneix (2018). Bioinformatics 34(6):1009–1015. doi:10.1093/bioinformatics/btx682
    """
    if not 1 <= rho < np.inf:
        raise InputError.from_value("rho", rho, "mixKernel needs a finite number of at least 1.")
    # Only sparse-UMKL fails on duplicates. In the other methods they count separately, so merging changes the weights.
    kernels = screen_kernels(grams, merge_duplicates=method == "sparse", transform=_normalize_cosine)
    name = f"mixKernel's {_R_METHOD_NAMES[method]}"
    hint = "Drop kernels that nearly duplicate others, or use engine='python'."
    arguments = {
        "grams": [_impute_absent_samples(gram) for gram in kernels.grams],
        "settings": {"method": _R_METHOD_NAMES[method], "knn": knn, "rho": rho},
    }
    response = call_r(_COMBINE_SOURCE, arguments, packages=["mixKernel", "quadprog"], name=name, hint=hint)
    return kernels.make_result(response.value, response, {"weights": response.value}, name=name, hint=hint)


def _get_absent_mask(gram: np.ndarray) -> np.ndarray:
    """Return the mask of the samples with a zero diagonal entry, by which cosine normalisation would divide."""
    diagonal = np.diag(gram)
    max_entry = np.abs(diagonal).max()
    if diagonal.min() < -np.sqrt(_ZERO_TOLERANCE) * max_entry:
        raise InputError("A kernel has a negative diagonal entry.", "Clip its negative eigenvalues.", parameter="grams")
    return diagonal <= _ZERO_TOLERANCE * max_entry


def _normalize_cosine(gram: np.ndarray) -> np.ndarray:
    """Cosine-normalise, with absent samples at the centroid of the others.

    Every entry is `1 - distance**2 / 2`. So the diagonal is one, and centring gives the absent samples zero rows.
    """
    is_absent = _get_absent_mask(gram)
    scales = ~is_absent / np.sqrt(np.where(is_absent, 1, np.diag(gram)))
    cosines = gram * np.outer(scales, scales)
    if is_absent.any() and not is_absent.all():
        means = cosines[:, ~is_absent].mean(axis=1)
        centroid_row = np.where(is_absent, 1, means + (1 - means[~is_absent].mean()) / 2)
        cosines[is_absent] = centroid_row
        cosines[:, is_absent] = centroid_row[:, None]
    return cosines


def _impute_absent_samples(gram: np.ndarray) -> np.ndarray:
    is_absent = _get_absent_mask(gram)
    return _normalize_cosine(gram) - _ABSENT_OFFSET * (is_absent[:, None] != is_absent) if is_absent.any() else gram
