"""The base classes of the steps: input validation, feature names and the scikit-learn protocol."""

from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from omicsint._errors import InputError, format_names
from omicsint.preprocessing._matrix import check_magnitudes, find_entry


class Step(TransformerMixin, BaseEstimator):
    """Base class of the transformers for one modality.

    A matrix is an array, a DataFrame or a SciPy sparse matrix of samples by features. NaN is a missing entry, and an
    all-NaN row is a sample that lacks the modality: `fit` ignores it, and it stays NaN. The input is never modified.
    float32 stays float32, and other dtypes become float64.

    A subclass defines `_fit_matrix` and `_compute_output`, which receive a float array or CSR matrix. Every fitted
    array has the shape (n_features,) and a name that ends in an underscore.

    Attributes
    ----------
    reads_labels
        Whether `fit` needs the labels, so that it must be repeated inside every fold.
    mixes_features
        Whether one feature's output depends on the sample's other features.
    normalizes_samples
        Whether the step replaces the per-sample normalisation that a fit does by default.
    n_features_in_, feature_names_in_
        The number of features in `fit`, and their names if they were given.
    """

    reads_labels: ClassVar[bool] = False
    mixes_features: ClassVar[bool] = False
    normalizes_samples: ClassVar[bool] = False
    _positive_only = False  # Whether `fit` rejects negative values.
    _squares_values = False  # Whether `fit` rejects values whose squares would overflow or underflow.
    n_features_in_: int

    def fit(self, X: Any, y: Any = None, *, features: Any = None) -> Self:
        """Fit the step to the training samples.

        Parameters
        ----------
        X
            (n_samples, n_features).
        y
            (n_samples,) labels, ignored unless `reads_labels`.
        features
            The names of the columns, for errors and `get_feature_names_out`. By default those of a DataFrame.
        """
        matrix = to_float_matrix(X)
        names = _get_column_names(X) if features is None else pd.Index(features).astype(str)
        if names is not None and len(names) != matrix.shape[1]:
            problem = f"`features` has {len(names)} names for {matrix.shape[1]} columns."
            raise InputError(problem, "Give one for each.", parameter="features", value=features)
        if names is not None and names.has_duplicates:
            problem = f"`X` repeats the feature names {format_names(names[names.duplicated()].unique())}."
            raise InputError(problem, "Make them unique.", parameter="X")
        self._clear_fitted_attributes()
        self.n_features_in_ = matrix.shape[1]
        if names is not None:
            self.feature_names_in_ = names.to_numpy(dtype=object, copy=True)
        try:
            self._check_finite(matrix)
            if self._squares_values:
                check_magnitudes(matrix, Step.get_feature_names_out(self))
            self._fit_matrix(matrix, y)
        except Exception:
            self._clear_fitted_attributes()
            raise
        return self

    def transform(self, X: Any) -> Any:
        """Apply the fitted step to each sample independently. A DataFrame's columns are matched by name.

        Returns
        -------
        A new (n_samples, n_features_out) matrix, CSR if the input is sparse and the step maps zero to zero.
        """
        return self.transform_matrix(X)

    def transform_matrix(self, X: Any) -> Any:
        """Do what `transform` does, but return a matrix regardless of `set_output` and `sklearn.set_config`."""
        check_is_fitted(self)
        matrix = to_float_matrix(self._select_fitted_features(X))
        if matrix.shape[1] != self.n_features_in_:
            problem = f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_}"
            raise InputError(f"{problem} features as input.", "Give those that it was fitted on.", parameter="X")
        self._check_finite(matrix)
        return self._compute_output(matrix)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output's columns, given those of the input (by default, those from `fit`)."""
        check_is_fitted(self)
        if input_features is None:
            input_features = getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = [f"x{index}" for index in range(self.n_features_in_)]
        if len(input_features) != self.n_features_in_:
            problem = f"`input_features` has {len(input_features)} names for {self.n_features_in_} fitted features."
            raise InputError(problem, "Give one for each.", parameter="input_features", value=input_features)
        return np.array(input_features, dtype=object)

    def restricted(self, columns: np.ndarray) -> Self:
        """Return a fitted copy whose input is the features at the indices `columns`, in that order."""
        check_is_fitted(self)
        if self.mixes_features and len(columns) != self.n_features_in_:
            problem = f"{type(self).__name__} reads all of a sample's features."
            raise InputError(problem, "Fit it again on the subset.", parameter="columns", value=columns)
        step = copy(self)
        for name, value in vars(self).items():
            if name.endswith("_") and isinstance(value, np.ndarray):
                setattr(step, name, value[columns])
        step.n_features_in_ = len(columns)
        return step

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._positive_only
        tags.target_tags.required = self.reads_labels
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_matrix(self, matrix: Any, y: Any) -> None:
        raise NotImplementedError

    def _compute_output(self, matrix: Any) -> Any:
        raise NotImplementedError

    def _clear_fitted_attributes(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _select_fitted_features(self, X: Any) -> Any:
        names = _get_column_names(X)
        fitted_names = getattr(self, "feature_names_in_", None)
        if names is None or fitted_names is None or np.array_equal(names, fitted_names):
            return X
        absent = pd.Index(fitted_names).difference(names, sort=False)
        if len(absent):
            problem = f"`X` lacks the features {format_names(absent)}, which {type(self).__name__} was fitted on."
            raise InputError(problem, parameter="X")
        return X[fitted_names]

    def _reject_entries(self, matrix: Any, predicate: Callable[[np.ndarray], np.ndarray], hint: str) -> None:
        """Raise an error that names the feature, if any entry satisfies `predicate`."""
        entry = find_entry(matrix, predicate)
        if entry is not None:
            column, value = entry
            names = getattr(self, "feature_names_in_", None)
            location = f"column {column}" if names is None else f"feature {names[column]!r}"
            raise InputError(f"{type(self).__name__} cannot take the value {value:g} in {location}.", hint)

    def _check_finite(self, matrix: Any) -> None:
        self._reject_entries(matrix, np.isinf, "Correct it, or make it NaN if it is missing.")

    def _check_non_negative(self, matrix: Any, hint: str = "use raw values, or skip this step") -> None:
        # scikit-learn's estimator checks require the first four words from a step tagged `positive_only`.
        hint = f"Negative values in data suggest that they are log-transformed or centred already: {hint}."
        self._reject_entries(matrix, lambda entries: entries < 0, hint)


class Selector(Step):
    """A step that keeps the features in its fitted mask `support_`, and changes no value."""

    support_: np.ndarray

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return the mask of the kept features or, if `indices`, their indices."""
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the kept features, given those of the input (by default, those from `fit`)."""
        return super().get_feature_names_out(input_features)[self.support_]

    def _compute_output(self, matrix: Any) -> Any:
        return matrix[:, np.flatnonzero(self.support_)]


def _get_column_names(X: Any) -> pd.Index | None:
    return X.columns if isinstance(X, pd.DataFrame) and X.columns.inferred_type == "string" else None


def to_float_matrix(X: Any) -> Any:
    """Return a float array, or a CSR matrix without duplicate entries. It may share the input's memory."""
    if isinstance(X, pd.DataFrame):
        non_numeric = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"]
        if non_numeric:
            problem = f"The features {format_names(non_numeric)} are not numeric."
            raise InputError(problem, "Give numbers, and NaN for a missing entry.", parameter="X")
        if not all(isinstance(dtype, np.dtype) for dtype in set(X.dtypes)):
            X = X.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False)
    except ValueError as error:
        raise InputError(str(error), parameter="X") from error
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
