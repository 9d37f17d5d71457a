"""Kernel weights from an array of kernels: supervised and unsupervised."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf

from omicsint import _rbridge
from omicsint._arrays import subsample_rows
from omicsint._errors import InputError, format_names, warn
from omicsint._solvers.mkl import MAX_ITER, BinaryFit, fit_binary
from omicsint._solvers.stack import KernelStack
from omicsint._solvers.umkl import compute_rv_matrix, compute_statis_weights, compute_topology_weights
from omicsint._validation import check_choice, check_integer, check_number

RMKL_ROUTINES = {"simplemkl": "SimpleMKL", "semkl": "SEMKL", "dalmkl": "SpicyMKL"}
PER_CLASS_FIELDS = ("weights", "objective", "gap", "coef", "intercept", "C", "penalty", "converged", "n_iter")
_SYMMETRY_TOLERANCE = 1e-5  # Per entry, relative to the largest
_EIGENVALUE_TOLERANCE = 1e-4  # For negative eigenvalues, relative to the trace
_MAX_CHOLESKY_COST = 5e7  # The sum of n³ over the kernels


@dataclass(frozen=True)
class KernelWeights:
    """Kernel weights and their classifier, whose decision values are `(Σ_m weights[m] K_m) @ coef + intercept`.

    With more than two classes, every field from `weights` to `n_iter` has a leading axis over the sorted labels.

    Attributes
    ----------
    weights
        (M,) non-negative, summing to one.
    objective
        The SVM's dual value J; for DALMKL, Σ loss + penalty Σ ‖f_m‖.
    gap
        The relative duality gap of the problem that was posed. With fixed weights it is that of the SVM alone.
    coef
        (n,) signed.
    intercept
        Added to the decision values.
    C
        The SVM's cost, given or equivalent to the penalty. NaN with logistic loss.
    penalty
        DALMKL's block-norm penalty, given or equivalent to the cost. NaN for the other methods.
    converged
        Whether the gap is within `tol`.
    n_iter
        Iterations of the Python solver; with `engine="r"`, of the refit.
    algorithm
        The name of the algorithm that was used.
    r
        Empty for the Python engine. Otherwise `versions`, `returned` (what R returned; with more than two classes,
        under each class's index as text) and `sample_weight` (`"refit only"` if R could not use it, else `"equal"`).
    """

    weights: np.ndarray
    objective: Any
    gap: Any
    coef: np.ndarray
    intercept: Any
    C: Any
    penalty: Any
    converged: Any
    n_iter: Any
    algorithm: str
    r: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FusionWeights:
    """Unsupervised kernel weights.

    Attributes
    ----------
    weights
        (M,) non-negative, summing to one.
    similarity
        (M, M) RV coefficients. A constant kernel has a row and column of zeros.
    r
        Empty for the Python engine. Otherwise `versions` and `returned`.
    """

    weights: np.ndarray
    similarity: np.ndarray
    r: dict[str, Any] = field(default_factory=dict)


def learn_weights(
    grams: ArrayLike,
    y: ArrayLike,
    *,
    method: str,
    C: float | None = None,
    penalty: float | None = None,
    loss: str = "hinge",
    sample_weight: ArrayLike | None = None,
    engine: str = "python",
    tol: float = 1e-3,
    max_iter: int = MAX_ITER,
) -> KernelWeights:
    """Weight kernels for classification, and fit the classifier on their weighted sum.

    SimpleMKL [1]_ and SEMKL [2]_ minimise the SVM's dual value J over weights on the simplex. DALMKL [3]_ minimises
    Σ loss + penalty Σ ‖f_m‖, which with hinge loss is the same problem at the cost Σ ‖f_m‖ / penalty.

    Parameters
    ----------
    grams
        (M, n, n) positive semi-definite kernels, used as given. An array of float32 or float64 is not copied.
    y
        (n,) labels. Of two, the later in sorted order is positive; more are fitted one-vs-rest.
    method
        `"average"`, `"statis"`, `"simplemkl"`, `"semkl"` or `"dalmkl"`.
    C
        The SVM's cost; 1 if neither it nor `penalty` is given.
    penalty
        DALMKL's block-norm penalty, in place of `C`; 1 by default with logistic loss. If it leaves no kernel in use,
        the classifier is constant, the weights are uniform and the equivalent cost is zero.
    loss
        `"hinge"`, or for DALMKL `"logistic"`.
    sample_weight
        (n,) non-negative factors on the loss. RMKL has none, so with `engine="r"` unequal ones apply only to the refit
        of the classifier, and `gap` is that of the unweighted problem.
    engine
        `"python"`, or `"r"` to take the weights from RMKL or mixKernel.
    tol
        The relative duality gap to reach. A larger one gives a warning.
    max_iter
        The maximum number of iterations of the Python solver, for each class.

    References
    ----------
    .. [1] Rakotomamonjy A, Bach F, Canu S, Grandvalet Y (2008). SimpleMKL. Journal of Machine Learning Research 9.
    .. [2] Xu Z, Jin R, Yang H, King I, Lyu MR (2010). Simple and efficient multiple kernel learning by group lasso.
    .. [3] Suzuki T, Tomioka R (2011). SpicyMKL. Machine Learning 85. doi:10.1007/s10994-011-5252-9

    Examples
    --------
    >>> import omicsint as oi
    >>> import numpy as np
    >>> y = np.array([-1, -1, 1, 1])
    >>> oi.kernels.learn_weights([np.outer(y, y), np.eye(4)], y, method="simplemkl").weights.round(1)
    array([1., 0.])
    """
    check_choice("method", method, ("average", "statis", "simplemkl", "semkl", "dalmkl"))
    check_choice("engine", engine, ("python", "r"))
    check_number("C", C, 0, strict=True)
    check_number("penalty", penalty, 0, strict=True)
    check_regularization(method, C, penalty, loss)
    check_engine(method, engine)
    check_number("tol", tol, 0, strict=True, required=True)
    check_integer("max_iter", max_iter, 1, required=True)
    grams = _check_grams(grams)
    classes, codes = _encode_labels(y, grams.shape[1])
    costs = _check_sample_weight(sample_weight, classes, codes)
    problems = encode_one_vs_rest(codes, len(classes))
    settings: dict[str, Any] = {"method": method, "C": C, "penalty": penalty, "loss": loss, "max_iter": max_iter}

    r: dict[str, Any] = {}
    uses_rmkl = engine == "r" and method in RMKL_ROUTINES
    if uses_rmkl:
        fits, results = zip(*(_fit_in_r(grams, signs, costs, tol, settings) for signs in problems), strict=True)
        returned = {str(index): result.returned for index, result in enumerate(results)}
        r = {"versions": results[0].versions, "returned": returned if len(fits) > 1 else results[0].returned}
    else:
        weights = None
        if method == "average":
            weights = np.full(len(grams), 1 / len(grams))
        elif engine == "r":
            fusion = fuse_weights(grams, method="statis", engine="r")
            weights = fusion.weights
            r = fusion.r
        elif method == "statis":
            stack = KernelStack.from_grams(grams, None if costs.all() else np.flatnonzero(costs))
            weights = compute_statis_weights(compute_rv_matrix(stack))
        fit_problem = partial(fit_binary, grams, sample_weight=costs, tol=tol, weights=weights, **settings)
        fits = tuple(map(fit_problem, problems))
    if r:
        r["sample_weight"] = "refit only" if np.ptp(costs) else "equal"

    fields: dict[str, Any] = {name: [getattr(fit, name) for fit in fits] for name in PER_CLASS_FIELDS}
    if not all(fields["converged"]):
        detail = f" for class {format_names(classes[~np.array(fields['converged'])])}" if len(fits) > 1 else ""
        detail += f": the relative duality gap is {max(fields['gap']):.2g}, above `tol={tol:g}`"
        if uses_rmkl:
            warn(f"RMKL's {RMKL_ROUTINES[method]} did not reach the optimum{detail}. Use `engine='python'`.")
        else:
            warn(f"`method={method!r}` did not converge{detail}. Raise `max_iter` or `tol`, or regularise more.")
    algorithm = max((fit.algorithm for fit in fits), key=len)
    if method in ("average", "statis"):
        weighting = "equal weights" if method == "average" else "mixKernel STATIS-UMKL" if r else "STATIS"
        algorithm = f"{weighting}, then {algorithm}"
    fields = {name: np.array(values) if len(fits) > 1 else values[0] for name, values in fields.items()}
    return KernelWeights(**fields, algorithm=algorithm, r=r)


def fuse_weights(
    grams: ArrayLike, *, method: str = "statis", knn: int = 5, rho: float = 20.0, engine: str = "python"
) -> FusionWeights:
    """Weight kernels without labels, by the methods of mixKernel.

    Parameters
    ----------
    grams
        (M, n, n) kernels. They are cosine-normalised and centred internally. A sample that lacks a modality has a row
        and column of zeros.
    method
        `"statis"` favours the kernels that agree with the others. `"sparse"` and `"full"` preserve the kernels' joint
        nearest-neighbour graph. `"full"` stops where mixKernel does, which is near uniform weights.
    knn
        The number of neighbours of a sample in each kernel's graph, for `"sparse"` and `"full"`.
    rho
        The ADMM parameter of `"full"`.
    engine
        `"python"`, or `"r"` to call mixKernel.

    References
    ----------
    Mariette J, Villa-Vialaneix N (2018). Unsupervised multiple kernel learning for heterogeneous data integration.
    Bioinformatics 34(6):1009–1015. doi:10.1093/bioinformatics/btx682

    Examples
    --------
    >>> import omicsint as oi
    >>> import numpy as np
    >>> oi.kernels.fuse_weights([np.eye(4), 3 * np.eye(4)]).weights
    array([0.5, 0.5])
    """
    check_choice("method", method, ("statis", "full", "sparse"))
    check_choice("engine", engine, ("python", "r"))
    check_integer("knn", knn, 1, required=True)
    check_number("rho", rho, 0, strict=True, required=True)
    grams = _check_grams(grams, definite=False)
    if method != "statis" and knn >= grams.shape[1]:
        raise InputError.from_value("knn", knn, f"Give less than the number of samples, {grams.shape[1]}.")
    stack = KernelStack.from_grams(grams)
    similarity = compute_rv_matrix(stack)
    if engine == "r":
        result = _rbridge.combine_kernels(grams, method=method, knn=knn, rho=rho)
        return FusionWeights(result.weights, similarity, {"versions": result.versions, "returned": result.returned})
    if method == "statis":
        return FusionWeights(compute_statis_weights(similarity), similarity)
    weights = compute_topology_weights(stack, similarity, sparse=method == "sparse", knn=knn, rho=rho)
    return FusionWeights(weights, similarity)


def encode_one_vs_rest(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the (n_problems, n) signs of the binary problems: one for two classes, else one for each class."""
    return np.where(codes == np.arange(n_classes)[-1 if n_classes == 2 else 0 :, None], 1.0, -1.0)


def check_regularization(method: str | None, C: Any, penalty: Any, loss: str) -> None:
    """Refuse a combination of `C`, `penalty` and `loss` that `method` does not take."""
    check_choice("loss", loss, ("hinge", "logistic"))
    if penalty is None and loss == "hinge":
        return
    if method != "dalmkl":
        parameter, value = ("penalty", penalty) if loss == "hinge" else ("loss", loss)
        hint = "The other methods are SVMs, with hinge loss and the cost `C`."
        raise InputError.from_value(parameter, value, hint, detail="which needs `method='dalmkl'`")
    if C is not None:
        raise InputError.from_value("C", C, "Give the SVM's cost only with hinge loss and without `penalty`.")


def check_engine(method: str, engine: str) -> None:
    """Refuse an engine other than Python for equal weights."""
    if method == "average" and engine != "python":
        detail = "but `method='average'` calls no R routine"
        raise InputError.from_value("engine", engine, "Use `engine='python'`.", detail=detail)


def _check_grams(grams: ArrayLike, *, definite: bool = True) -> np.ndarray:
    """Return the kernels as an (M, n, n) array, without copying one of float32 or float64.

    The checks cost about as much as reading the kernels once: definiteness is tested on evenly spaced samples above
    `_MAX_CHOLESKY_COST`, and only on the diagonal if `definite` is False.
    """
    try:
        array = np.asarray(grams)
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        hint = "Pass M kernels of one size, as (M, n, n)."
        raise InputError("`grams` is not an array of real numbers.", hint, parameter="grams") from error
    if array.ndim != 3 or array.shape[1] != array.shape[2] or len(array) < 1 or array.shape[1] < 2:
        problem = f"`grams` has shape {array.shape}, but must be (M, n, n) with M ≥ 1 and n ≥ 2."
        hint = "Pass one kernel as gram[None]." if array.ndim == 2 else "Stack the kernels along the first axis."
        raise InputError(problem, hint, parameter="grams")

    n = array.shape[1]
    probe = 1 + np.random.default_rng(0).random(n, dtype=array.dtype)
    probe[::2] *= -1
    max_size = int(max(64, (_MAX_CHOLESKY_COST / len(array)) ** (1 / 3)))
    for m, gram in enumerate(array):
        max_entry = float(max(gram.max(), -gram.min()))
        if not np.isfinite(max_entry):
            i, j = np.argwhere(~np.isfinite(gram))[0]
            hint = "Kernels must be finite: give a sample that lacks the modality a row and column of zeros."
            raise InputError(f"grams[{m}] holds {gram[i, j]} at ({i}, {j}).", hint, parameter="grams")
        if np.abs(gram @ probe - probe @ gram).max() > _SYMMETRY_TOLERANCE * max_entry * np.sqrt(n):
            i, j = np.unravel_index(np.abs(gram - gram.T).argmax(), gram.shape)
            entries = f"{gram[i, j]:.6g} at ({i}, {j}) and {gram[j, i]:.6g} at ({j}, {i})"
            hint = "Put rows and columns in the same order, or pass (K + K.T) / 2."
            raise InputError(f"grams[{m}] is not symmetric: it holds {entries}.", hint, parameter="grams")
        if max_entry > 0 and _is_indefinite(gram, max_entry, max_size if definite else None):
            hint = "Set its negative eigenvalues to zero; if it holds distances, convert them to a kernel first."
            raise InputError(f"grams[{m}] is not positive semi-definite.", hint, parameter="grams")
    return array


def _is_indefinite(gram: np.ndarray, max_entry: float, max_size: int | None) -> bool:
    diagonal = gram.diagonal()
    if diagonal.min() < -_EIGENVALUE_TOLERANCE * max_entry or diagonal.max() <= 0:
        return True
    if max_size is None:
        return False
    indices = subsample_rows(np.arange(len(gram)), max_size)
    shifted = gram[np.ix_(indices, indices)].astype(np.float64)
    shifted.flat[:: len(shifted) + 1] += _EIGENVALUE_TOLERANCE * max(shifted.trace(), max_entry)
    return max_entry > 1.01 * diagonal.max() or dpotrf(shifted.T, lower=1, overwrite_a=1, clean=0)[1] != 0


def _encode_labels(y: ArrayLike, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each sample's index among them."""
    labels = np.asarray(y)
    make_error = partial(InputError, parameter="y")
    if labels.shape != (n_samples,):
        raise make_error(f"`y` has shape {labels.shape}.", f"Give one label for each of {n_samples} samples.")
    try:
        is_complete = bool((labels == labels).all())
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        is_complete = False
    if not is_complete:
        raise make_error("`y` has missing labels or mixed types.", "Remove unlabelled samples from `y` and `grams`.")
    if len(classes) < 2:
        raise make_error(f"`y` has only the class {format_names(classes)}.", "At least two are needed.")
    if len(classes) > 2 and labels.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise make_error(f"`y` has {len(classes)} distinct numbers, and looks continuous.", "Give class labels.")
    return classes, codes


def _check_sample_weight(sample_weight: ArrayLike | None, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the weights in float64, which are all 1 for None."""
    weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    make_error = partial(InputError, parameter="sample_weight")
    if weights.shape != codes.shape:
        raise make_error(f"`sample_weight` has shape {weights.shape}.", f"Give one for each of {len(codes)} samples.")
    for index in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise make_error(f"`sample_weight[{index}]` is {weights[index]}.", "Weights must be finite and not negative.")
    unweighted = classes[np.bincount(codes, weights) == 0]
    if len(unweighted):
        problem = f"`sample_weight` is zero for all of class {format_names(unweighted)}."
        raise make_error(problem, "Give the class a positive weight, or remove it.")
    return weights


def _fit_in_r(
    grams: np.ndarray, signs: np.ndarray, costs: np.ndarray, tol: float, settings: dict[str, Any]
) -> tuple[BinaryFit, Any]:
    """Take the weights from RMKL, refit the classifier at them, and compute their relative duality gap."""
    method = settings["method"]
    # Equal sample weights only rescale the cost or the penalty, which R accepts.
    is_weighted = bool(np.ptp(costs))
    factor = 1.0 if is_weighted else float(costs[0])
    solve = partial(fit_binary, grams, signs, sample_weight=np.full(len(signs), factor), tol=tol / 100, **settings)
    optimum = solve()
    if method == "dalmkl":
        result = _rbridge.run_spicy_mkl(grams, signs, loss=settings["loss"], penalty=optimum.penalty / factor)
    else:
        run_routine = _rbridge.run_simple_mkl if method == "simplemkl" else _rbridge.run_semkl
        result = run_routine(grams, signs, optimum.C * factor)

    fit = solve(weights=result.weights)
    # Any feasible dual value bounds the optimum. The solver's own is tight, where the refit's would overstate the gap.
    gap = max(1 - optimum.bounds[0] / fit.bounds[1], 0.0)
    if is_weighted:
        fit = solve(weights=result.weights, sample_weight=costs)
    algorithm = f"RMKL {RMKL_ROUTINES[method]}, then {fit.algorithm}"
    return replace(fit, gap=gap, converged=gap <= tol, algorithm=algorithm), result
