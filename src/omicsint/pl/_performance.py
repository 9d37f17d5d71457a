"""Plots of held-out predictions: ROC, precision-recall and calibration curves, and the confusion matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from mudata import MuData
from sklearn.metrics import auc, average_precision_score, confusion_matrix, precision_recall_curve

from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_names
from omicsint._evaluation.curves import compute_mean_roc, compute_reliability_curve
from omicsint._evaluation.metrics import is_auc_defined
from omicsint._validation import check_integer
from omicsint.pl import _figure
from omicsint.pl._figure import COLORS, LITERAL_TEXT, PLOT_PARAMETERS, REFERENCE_LINE, Save, truncate_name
from omicsint.pl._predictions import HeldOutPredictions, read_held_out_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CLASSES_WITH_ZEROS = 10
"""A larger confusion matrix omits its zero counts."""


@document_parameters(PLOT_PARAMETERS)
def roc(
    mdata: MuData,
    key: str | None = None,
    *,
    label: str | None = None,
    method: str | None = None,
    ax: Axes | None = None,
    save: Save = None,
) -> Figure:
    """Plot ROC curves with their AUC, for a result of `tl.evaluate`, `tl.predict` or a classifier.

    Only labelled held-out samples are used. Two classes give one curve for the positive class, and one for each method
    of an evaluation. More give one for each class against the rest; a class without samples has none, and the legend
    says so. Samples of a class that the model lacks are excluded, and the title counts them. An evaluation's curve is
    the mean of its folds' curves.

    Raises
    ------
    InputError
        If the labelled held-out samples have fewer than two of the model's classes.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods="ridge", cv=3, n_repeats=1, verbose=False)
    >>> figure = oi.pl.roc(mdata)
    """
    held_out = read_held_out_predictions(mdata, key, label, method)
    axis_labels = "False positive rate", "True positive rate"
    return _plot_curves(held_out, _draw_roc, axis_labels, "lower right", ax, save, by_fold=True)


@document_parameters(PLOT_PARAMETERS)
def precision_recall(
    mdata: MuData,
    key: str | None = None,
    *,
    label: str | None = None,
    method: str | None = None,
    ax: Axes | None = None,
    save: Save = None,
) -> Figure:
    """Plot precision against recall, with the average precision (AP) and a dashed line at the class's prevalence.

    The curves are those of `pl.roc`, but an evaluation's folds are pooled: precision in a small fold is biased upwards.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods="ridge", cv=3, n_repeats=1, verbose=False)
    >>> figure = oi.pl.precision_recall(mdata)
    """
    held_out = read_held_out_predictions(mdata, key, label, method)
    return _plot_curves(held_out, _draw_precision_recall, ("Recall", "Precision"), "best", ax, save, diagonal=False)


@document_parameters(PLOT_PARAMETERS)
def calibration(
    mdata: MuData,
    key: str | None = None,
    *,
    label: str | None = None,
    method: str | None = None,
    n_bins: int | None = None,
    ax: Axes | None = None,
    save: Save = None,
) -> Figure:
    """Plot observed frequency against predicted probability, with 95% intervals and the Brier score.

    The classes and methods that get a curve are those of `pl.roc`.

    Parameters
    ----------
    n_bins
        The number of bins, which hold about equally many predictions; by default one for 20 subjects, from 3 to 10.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods="ridge", cv=3, n_repeats=1, verbose=False)
    >>> figure = oi.pl.calibration(mdata, n_bins=4)
    """
    check_integer("n_bins", n_bins, 1)
    held_out = read_held_out_predictions(mdata, key, label, method)
    draw_curve = partial(_draw_calibration, n_bins=n_bins)
    return _plot_curves(held_out, draw_curve, ("Predicted probability", "Observed share"), "upper left", ax, save)


@document_parameters(PLOT_PARAMETERS)
def confusion(
    mdata: MuData,
    key: str | None = None,
    *,
    label: str | None = None,
    method: str | None = None,
    ax: Axes | None = None,
    save: Save = None,
) -> Figure:
    """Plot the counts of true against predicted classes, among the labelled held-out samples.

    Each entry is shaded by its fraction of the row. The balanced accuracy is the mean recall of the model's classes
    that have samples; the others have a grey row. A class that the model lacks has a row, but no column or recall.

    Parameters
    ----------
    method
        The method of an evaluation; by default the highest-scoring one. Each repeat adds to the counts.

    Raises
    ------
    InputError
        If no held-out sample has a label.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods="ridge", cv=3, n_repeats=1, verbose=False)
    >>> figure = oi.pl.confusion(mdata)
    """
    held_out = read_held_out_predictions(mdata, key, label, method, all_methods=False)
    (predictions,) = held_out.methods.values()
    n_columns = held_out.n_model_classes
    matrix = confusion_matrix(predictions.y, predictions.pred, labels=held_out.class_order)
    row_totals = matrix.sum(axis=1)
    counts = matrix[:, :n_columns]
    fractions = counts / np.ma.masked_equal(row_totals, 0)[:, None]
    recalls = fractions.diagonal().compressed()
    title = held_out.title
    if len(recalls):
        title += f"\nBalanced accuracy {recalls.mean():.3f}"
        title += f", over {len(recalls)} of {n_columns} classes" if len(recalls) < n_columns else ""
    names = [truncate_name(held_out.classes[code]) for code in held_out.class_order]
    column_names = names[:n_columns]
    row_names = [name if row_totals[row] else f"{name} (no sample)" for row, name in enumerate(column_names)]
    row_names += [f"{name} (not in model)" for name in names[n_columns:]]

    entry_inches = max(2.6 / n_columns, 0.15 + 0.08 * len(str(counts.max())))
    max_name_length = max(map(len, column_names))
    is_slanted = 0.09 * max_name_length > entry_inches
    width = 2 + entry_inches * n_columns + 0.08 * max(map(len, row_names))
    height = 1.3 + entry_inches * len(names) + 0.06 * max_name_length * is_slanted
    with _figure.open_figure((width, height), save, ax) as figure:
        ax = ax or figure.add_subplot()
        image = _figure.draw_matrix(ax, fractions, "Blues", 0, 1)
        for (row, column), count in np.ndenumerate(counts):
            if count or (row_totals[row] and n_columns <= MAX_CLASSES_WITH_ZEROS):
                color = "white" if fractions[row, column] > 0.6 else "black"
                ax.text(column, row, str(count), color=color, ha="center", va="center")
        ax.set_xticks(range(n_columns), column_names, **(_figure.SLANTED_TEXT if is_slanted else {}), **LITERAL_TEXT)
        ax.set_yticks(range(len(names)), row_names, **LITERAL_TEXT)
        ax.set(xlabel="Predicted class", ylabel="True class")
        _figure.set_title(ax, title)
        ax.figure.colorbar(image, ax=ax, label="Share of the true class", aspect=max(20, len(names)), pad=0.03)
    return figure


@dataclass
class _Curve:
    """One method's probabilities for one class against the rest. `style` holds the properties of its line."""

    name: str
    is_member: np.ndarray
    proba: np.ndarray
    fold: np.ndarray
    groups: np.ndarray
    style: dict[str, Any]

    @cached_property
    def roc_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and true positive rates, which are empty if no fold has both members and non-members."""
        return compute_mean_roc(self.is_member, self.proba, self.fold)


def _draw_roc(ax: Axes, curve: _Curve) -> tuple[Any, str]:
    return ax.plot(*curve.roc_rates, markevery=0.15, **curve.style)[0], f"AUC {auc(*curve.roc_rates):.3f}"


def _draw_precision_recall(ax: Axes, curve: _Curve) -> tuple[Any, str]:
    precision, recall, _ = precision_recall_curve(curve.is_member, curve.proba)
    precision[-1] = precision[-2]  # Precision is undefined at zero recall, and the conventional 1 is optimistic.
    (line,) = ax.plot(recall, precision, drawstyle="steps-post", markevery=0.15, **curve.style)
    ax.axhline(curve.is_member.mean(), **REFERENCE_LINE | {"color": curve.style["color"], "alpha": 0.4})
    return line, f"AP {average_precision_score(curve.is_member, curve.proba):.3f}"


def _draw_calibration(ax: Axes, curve: _Curve, n_bins: int | None) -> tuple[Any, str]:
    n_bins = n_bins or int(np.clip(len(set(curve.groups)) // 20, 3, 10))
    mean_proba, frequency, low, high = compute_reliability_curve(curve.is_member, curve.proba, curve.groups, n_bins)
    ax.vlines(mean_proba, low, high, color=curve.style["color"], alpha=0.35)
    (line,) = ax.plot(mean_proba, frequency, **curve.style)
    line.set_marker(curve.style["marker"] or "o")
    return line, f"Brier {np.mean((curve.proba - curve.is_member) ** 2):.3f}"


def _iter_curves(held_out: HeldOutPredictions, *, by_fold: bool) -> Iterator[_Curve]:
    """Yield a curve for each method and class. `by_fold` is for curves that compare samples only within a fold."""
    n_classes = held_out.n_model_classes
    first = next(iter(held_out.methods.values()))
    is_scored = first.y < n_classes
    if len(set(first.y[is_scored])) < 2:
        raise InputError(
            f"This curve needs two of the classes of {held_out.key!r} ({format_names(held_out.classes[:n_classes])}), "
            f"and the held-out samples have {format_names(held_out.classes[code] for code in np.unique(first.y))}.",
            f"Hold out more with {Ref('mask_obs')}.",
        )
    if by_fold and first.fold.any() and not is_auc_defined(first.y, first.fold):
        problem = f"Most test folds of {held_out.key!r} hold one class, and two fits' probabilities are not comparable."
        raise InputError(problem, "Evaluate with larger folds.")
    codes = held_out.class_order[:n_classes] if held_out.positive_code is None else [held_out.positive_code]
    n_methods = len(held_out.methods)
    for method_index, (method, predictions) in enumerate(held_out.methods.items()):
        scored = predictions.take(is_scored)
        for code in codes:
            is_member = scored.y == code
            name = truncate_name(method) if n_methods > 1 else held_out.classes[code]
            name += f" (n = {is_member.sum():,})" if is_member.any() and not method else ""
            color, marker = _figure.get_style(method_index if n_methods > 1 else code)
            style = {"color": color, "marker": marker if len(codes) * n_methods > len(COLORS) else "", "markersize": 4}
            yield _Curve(name, is_member, scored.proba[:, code], scored.fold, scored.groups, style)


def _plot_curves(
    held_out: HeldOutPredictions,
    draw_curve: Callable[[Axes, _Curve], tuple[Any, str]],
    axis_labels: tuple[str, str],
    legend_location: str,
    ax: Axes | None,
    save: Save,
    *,
    by_fold: bool = False,
    diagonal: bool = True,
) -> Figure:
    """Plot each curve in the unit square. `draw_curve` returns the legend handle and the formatted score."""
    curves = list(_iter_curves(held_out, by_fold=by_fold))
    is_binary = held_out.positive_code is not None
    with _figure.open_figure((4.4, 4.4), save, ax) as figure:
        axes = ax or figure.add_subplot()
        handles = []
        names = []
        for curve in curves:
            if len(curve.roc_rates[0]) if by_fold else curve.is_member.any():
                handle, score = draw_curve(axes, curve)
                names.append(f"{curve.name}: {score}")
            else:
                (handle,) = axes.plot([], [], **curve.style)
                names.append(f"{curve.name} ({'alone in its folds' if curve.is_member.any() else 'no sample'})")
            handles.append(handle)
        if diagonal:
            axes.plot([0, 1], [0, 1], **REFERENCE_LINE)
        axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        _figure.set_title(axes, held_out.title)
        _figure.hide_spines(axes)
        title = "Positive class" if is_binary else "Each against the rest"
        if len(held_out.methods) > 1 and held_out.positive_code is not None:
            title += f": {held_out.classes[held_out.positive_code]}"
        if (is_binary and len(curves) <= 3) or (ax is not None and len(curves) <= len(COLORS)):
            _figure.add_legend(axes, handles, names, title, loc=legend_location)
        else:
            legend = _figure.add_legend(axes, handles, names, title, loc="center left", bbox_to_anchor=(1, 0.5))
            if ax is None:
                _figure.enlarge_for_legend(figure, legend)
    return figure
