"""Kernel functions. Each is evaluated in two stages, so that tuning runs the expensive first stage only once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from omicsint._arrays import iter_chunks
from omicsint._data.scaling import SCALINGS
from omicsint._errors import InputError, Ref, format_names
from omicsint._runtime.backend import Array, get_backend, get_namespace
from omicsint._storable import storable

Tunable = float | Sequence[float]
KernelFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
MIN_FLOAT32_EXPONENT = 1e-2
"""An RBF with a smaller typical exponent is so near 1 that float32 would round away the differences of its entries."""


class Rows(NamedTuple):
    """The samples `values[:, columns] * factors`. `missing_mask` marks the imputed entries of `values`, if any.

    For a `Euclidean` kernel, `values` and `missing_mask` may be on any backend.
    """

    values: Array
    missing_mask: Array | None
    columns: np.ndarray | None
    factors: np.ndarray
    dtype: str = "float64"
    """The precision in which the samples are compared."""

    def select_columns(self, indices: slice | np.ndarray) -> "Rows":
        """Keep the columns at `indices` among `columns`."""
        columns = indices if self.columns is None else self.columns[indices]
        missing_mask = None if self.missing_mask is None else _take_columns(self.missing_mask, columns)
        return Rows(_take_columns(self.values, columns), missing_mask, None, self.factors[indices], self.dtype)

    def read_values(self) -> Array:
        """Return the weighted columns in `dtype`."""
        values = self.values if self.columns is None else _take_columns(self.values, self.columns)
        return values * get_backend(values).asarray(self.factors.astype(self.dtype))


def _take_columns(matrix: Array, columns: slice | np.ndarray) -> Array:
    if isinstance(columns, slice):
        return matrix[:, columns]
    return get_namespace(matrix).take(matrix, get_backend(matrix).asarray(columns), axis=1)


class Products(NamedTuple):
    """Inner products, and the squared norms of both sets of samples. For `BrayCurtis`, L1 distances and row sums."""

    inner: Array
    new_norms: Array
    training_norms: Array


@dataclass(frozen=True)
class Kernel(ABC):
    """A kernel for one modality. A parameter given as a sequence is tuned over those values, simplest first.

    Parameters
    ----------
    features
        The features that it reads; by default all.
    name
        Its name in the results.
    min_features
        If given, `features` may name unmeasured features, and the kernel is dropped if fewer than this were measured.
    """

    _: KW_ONLY
    features: Sequence[str] | None = None
    name: str | None = None
    min_features: int | None = None

    TUNED: ClassVar[dict[str, tuple[float, float]]] = {}
    """The numeric parameters, and their bounds."""
    _INTEGER_PARAMETERS: ClassVar[tuple[str, ...]] = ()
    definite: ClassVar[bool] = True
    """Whether the kernel is known to be positive semi-definite."""
    additive: ClassVar[bool] = True
    """Whether the result of `compare_rows` is a sum over the features."""

    def __post_init__(self) -> None:
        if isinstance(self.features, set | frozenset):
            object.__setattr__(self, "features", sorted(self.features))

    @property
    def standardised(self) -> bool:
        """Whether it reads standardised features, and not raw values."""
        return False

    def candidates(self) -> list[Self]:
        """Check the parameters, and return every combination of their values."""
        grid = {name: self._get_values(name) for name in self.TUNED}
        return [replace(self, **dict(zip(grid, values, strict=True))) for values in product(*grid.values())]

    def _get_values(self, name: str) -> list[Any]:
        value = getattr(self, name)
        low, high = self.TUNED[name]
        numbers = list(value) if np.ndim(value) == 1 else [value]
        is_integral = name in self._INTEGER_PARAMETERS
        in_range = all(isinstance(number, Real) and low <= float(number) <= high for number in numbers)
        if not numbers or not in_range or (is_integral and any(number % 1 for number in numbers)):
            hint = f"Give {'integers' if is_integral else 'numbers'} from {low:g} to {high:g}."
            raise InputError(f"`{name}` of {type(self).__name__} is {value!r}.", hint, parameter=name, value=value)
        return [float(number) for number in numbers]

    def describe(self) -> str:
        """Return the name of the function with its parameters."""
        names = (*self.TUNED, "scaling")
        parameters = [f"{name} {value}" for name, value in vars(self).items() if name in names and value is not None]
        return ", ".join([type(self).__name__, *parameters])

    @abstractmethod
    def compare_rows(self, new: Rows, training: Rows) -> Any:
        """Return the pairwise statistics, which do not depend on the numeric parameters."""

    def compute_matrix(self, pairwise: Any, scale: float) -> np.ndarray:
        """Return the (n_new, n_training) kernel matrix. `scale` is the training samples' total variance."""
        return np.array(pairwise)


def get_scaling(kernel: Kernel) -> str:
    """Return a candidate's scaling, which is `"standard"` if it has no such parameter."""
    return getattr(kernel, "scaling", "standard")


def has_supervised_scaling(kernel: Kernel) -> bool:
    """Return whether a candidate's scaling is fitted to labels."""
    return bool(SCALINGS[get_scaling(kernel)])


def _read_with_norms(rows: Rows) -> tuple[Array, Array]:
    """Return the values and their expected squared norms, to which a missing entry adds its variance.

    Otherwise mean imputation would shorten the distances from its sample to all others.
    """
    values = rows.read_values()
    xp = get_namespace(values)
    norms = xp.vecdot(values, values)
    if rows.missing_mask is not None:
        variances = get_backend(values).asarray(np.square(rows.factors, dtype=rows.dtype))
        norms += xp.astype(rows.missing_mask, values.dtype) @ variances
    return values, norms


@dataclass(frozen=True)
class Euclidean(Kernel):
    """A kernel on the standardised features, weighted according to `scaling`: see `models.DeepIDA`."""

    _: KW_ONLY
    scaling: str | Sequence[str] = "standard"

    standardised: ClassVar = True

    def candidates(self) -> list[Self]:
        """Check the parameters, and return every combination of their values, grouped by scaling."""
        scalings = [self.scaling] if isinstance(self.scaling, str) else list(self.scaling)
        if not scalings or any(scaling not in SCALINGS for scaling in scalings):
            raise InputError.from_value("scaling", self.scaling, f"Choose from {format_names(SCALINGS, 20)}.")
        return [replace(kernel, scaling=scaling) for scaling in scalings for kernel in Kernel.candidates(self)]

    def compare_rows(self, new: Rows, training: Rows) -> Products:
        totals: list[Any] = [0, 0, 0]
        n_rows = max(len(new.values), len(training.values))
        for chunk in iter_chunks(len(new.factors), n_rows // 4) if len(new.factors) else [slice(0)]:
            Z, z_norms = _read_with_norms(training.select_columns(chunk))
            X, x_norms = (Z, z_norms) if new is training else _read_with_norms(new.select_columns(chunk))
            for index, term in enumerate((X @ Z.T, x_norms, z_norms)):
                totals[index] += term
        return Products(*totals)

    @abstractmethod
    def compute_derivatives(self, pairwise: Products, scale: float) -> tuple[Any, Any]:
        """Return the kernel's derivatives with respect to ⟨x, z⟩ and to ‖x‖²."""


@storable("Linear")
@dataclass(frozen=True)
class Linear(Euclidean):
    """k = ⟨x, z⟩ / v, where v is the training samples' total variance."""

    def compute_matrix(self, pairwise: Products, scale: float) -> np.ndarray:
        return pairwise.inner / scale

    def compute_derivatives(self, pairwise: Products, scale: float) -> tuple[Any, Any]:
        return 1 / scale, 0.0


@storable("RBF")
@dataclass(frozen=True)
class RBF(Euclidean):
    """k = exp(−γ ‖x − z‖²).

    Parameters
    ----------
    width
        In units of the root mean square distance d between training samples: γ = 1 / (width · d)². So the same values
        suit 20 features and 20,000.
    gamma
        γ itself (the MKL paper's σ), in place of `width`.
    """

    width: Tunable = (3.0, 1.5, 0.8, 0.4, 0.2)
    gamma: Tunable | None = None

    TUNED: ClassVar = {"width": (1e-3, 1e3), "gamma": (1e-15, 1e6)}

    def _get_values(self, name: str) -> list[Any]:
        unused_name = "gamma" if self.gamma is None else "width"
        return [None] if name == unused_name else super()._get_values(name)

    def compute_matrix(self, pairwise: Products, scale: float) -> np.ndarray:
        exponent = 2 * pairwise.inner
        exponent -= pairwise.new_norms[:, None]
        exponent -= pairwise.training_norms
        xp = get_namespace(exponent)
        gamma = self._compute_gamma(scale)
        if gamma * scale < MIN_FLOAT32_EXPONENT:
            exponent = xp.astype(exponent, xp.float64, copy=False)
        exponent *= gamma
        return xp.exp(exponent.clip(max=0))

    def compute_derivatives(self, pairwise: Products, scale: float) -> tuple[Any, Any]:
        derivative = self._compute_gamma(scale) * self.compute_matrix(pairwise, scale)
        return 2 * derivative, -derivative

    def _compute_gamma(self, scale: float) -> float:
        return float(np.asarray(self.gamma or 1 / (2 * scale * np.square(self.width))))


@storable("Polynomial")
@dataclass(frozen=True)
class Polynomial(Euclidean):
    """k = (⟨x, z⟩ / v + offset) ^ degree, where v is the training samples' total variance."""

    degree: int | Sequence[int] = (2, 3)
    offset: Tunable = 1.0

    TUNED: ClassVar = {"degree": (1, 10), "offset": (0, 1e3)}
    _INTEGER_PARAMETERS: ClassVar = ("degree",)

    def compute_matrix(self, pairwise: Products, scale: float) -> np.ndarray:
        return (pairwise.inner / scale + float(np.asarray(self.offset))) ** int(np.asarray(self.degree))

    def compute_derivatives(self, pairwise: Products, scale: float) -> tuple[Any, Any]:
        degree = np.asarray(self.degree)
        return degree / scale * (pairwise.inner / scale + np.asarray(self.offset)) ** (degree - 1), 0.0


@storable("Sigmoid")
@dataclass(frozen=True)
class Sigmoid(Euclidean):
    """k = tanh(slope · ⟨x, z⟩ / v + offset), with v as in `Linear`. Its spectrum is clipped."""

    slope: Tunable = (0.3, 1.0, 3.0)
    offset: Tunable = 0.0

    TUNED: ClassVar = {"slope": (1e-6, 1e3), "offset": (-10, 10)}
    definite: ClassVar = False

    def compute_matrix(self, pairwise: Products, scale: float) -> np.ndarray:
        return np.tanh(np.asarray(self.slope) * pairwise.inner / scale + np.asarray(self.offset))

    def compute_derivatives(self, pairwise: Products, scale: float) -> tuple[Any, Any]:
        return np.asarray(self.slope) / scale * (1 - self.compute_matrix(pairwise, scale) ** 2), 0.0


@storable("BrayCurtis")
@dataclass(frozen=True)
class BrayCurtis(Kernel):
    """One minus the Bray-Curtis dissimilarity: k = 2 Σ min(x, z) / Σ (x + z), and 1 for two all-zero samples."""

    def compare_rows(self, new: Rows, training: Rows) -> Products:
        X = new.read_values()
        Z = training.read_values()
        if (X < 0).any():
            problem = "The Bray-Curtis kernel is for abundances, but there are negative values."
            raise InputError(problem, f"Use {Ref('RBF()')}.", parameter="kernels")
        return Products(cdist(X, Z, "cityblock"), X.sum(1), Z.sum(1))

    def compute_matrix(self, pairwise: Products, scale: float) -> np.ndarray:
        return 1 - pairwise.inner / (pairwise.new_norms[:, None] + pairwise.training_norms).clip(1e-300)


@storable("Clinical")
@dataclass(frozen=True)
class Clinical(Kernel):
    """For mixed covariates: the mean of `1 − |x − z| / range` over numbers, and of equality over categories.

    New values are clipped to the training range.
    """

    def compare_rows(self, new: Rows, training: Rows) -> np.ndarray:
        """Return the L1 distances. The rows' factors contain the ranges and the weights."""
        Z = training.read_values()
        return cdist(new.read_values().clip(Z.min(0), Z.max(0)), Z, "cityblock")

    def compute_matrix(self, pairwise: np.ndarray, scale: float) -> np.ndarray:
        return 1 - pairwise


@storable("Precomputed")
@dataclass(frozen=True)
class Precomputed(Kernel):
    """The modality is a kernel matrix, whose features are named for the samples. Its spectrum is clipped."""

    definite: ClassVar = False
    additive: ClassVar = False

    def compare_rows(self, new: Rows, training: Rows) -> np.ndarray:
        return new.read_values()


@storable("Custom")
@dataclass(frozen=True)
class Custom(Kernel):
    """A user-defined kernel. Its spectrum is clipped.

    A stored model contains only the function's name: pass the function to the model's `attach` after loading.

    Parameters
    ----------
    function
        Maps an (a, p) and a (b, p) matrix to an (a, b) kernel.
    standardize
        Whether it receives standardised features, or raw values. Missing entries are imputed in either case.
    """

    function: KernelFunction | str
    standardize: bool = True

    definite: ClassVar = False
    additive: ClassVar = False

    @property
    def standardised(self) -> bool:
        return self.standardize

    @property
    def function_name(self) -> str:
        """The name under which the function is stored."""
        return self.function if isinstance(self.function, str) else getattr(self.function, "__name__", "function")

    def describe(self) -> str:
        return f"Custom, {self.function_name}"

    def get_stored_overrides(self) -> dict[str, Any]:
        return {"function": self.function_name}

    def compare_rows(self, new: Rows, training: Rows) -> np.ndarray:
        subject = f"The kernel function {self.function_name!r}"
        if isinstance(self.function, str):
            problem = f"{subject} is not stored with the model, which contains no code."
            raise InputError(problem, "Call `model.attach(function)` first.")
        matrix = np.asarray(self.function(new.read_values(), training.read_values()), float)
        shape = (len(new.values), len(training.values))
        if matrix.shape != shape or not np.isfinite(matrix).all():
            raise InputError(f"{subject} must return finite numbers of shape {shape}.", parameter="kernels")
        return matrix


def attach_function(kernel: Kernel, functions: dict[str, KernelFunction]) -> Kernel:
    """Return `kernel` with its function, if it is a `Custom` kernel whose name is in `functions`."""
    if isinstance(kernel, Custom) and kernel.function_name in functions:
        return replace(kernel, function=functions[kernel.function_name])
    return kernel
