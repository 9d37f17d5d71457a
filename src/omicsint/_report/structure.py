"""The sections on embeddings and kernel weights."""

from functools import partial

from omicsint import pl
from omicsint._errors import join_names
from omicsint._report.blocks import Blocks, Fragments, Plot, Text
from omicsint._report.results import ReportResults

MAX_PLOTTED_MODALITIES = 6


def build_embeddings(results: ReportResults) -> Fragments:
    """Show the samples by class, after a caveat about the training samples."""
    if set(results.keys["classifier"]) - set(results.keys["panel"]):
        caveat = Text(
            "Each point is a sample, placed by a model that was built to pull the classes apart. Training samples "
            "look better separated than new ones will, and can separate even on pure noise. Judge by the new samples, "
            "or by the held-out scores."
        )
        yield "mdata", [caveat]
    yield from results.describe_category("classifier", _plot_discriminants)
    yield from results.describe_category("kernel_pca", _plot_components)


def build_kernel_weights(results: ReportResults) -> Fragments:
    """Show the kernel weights of each fusion and each MKL fit."""
    if results.keys["kernels"]:
        introduction = Text(
            "A kernel measures how alike two samples are in one modality, and its weight is its share in the combined "
            "measure. A large weight does not show that a modality is needed: the gain from each modality does."
        )
        yield "mdata", [introduction]
    yield from results.describe_category("kernels", _plot_weights)


def _plot_discriminants(results: ReportResults, key: str) -> Blocks:
    if results.entries[key]["kind"] == "panel":
        return
    obs = results.mdata.obs
    mods = [mod for mod in results.entries[key]["mods"] if obs[f"{key}_pred_{mod}"].notna().any()]
    if not mods:
        yield Text(f"“{key}” is not drawn: it uses no modality that these samples have.", "aside")
        return
    caption = f"The samples as the model “{key}” sees them."
    if obs[f"{key}_train"].any():
        caption += " The training samples look better separated than new ones will."
    if len(mods) > MAX_PLOTTED_MODALITIES:
        caption += f" These are the first {MAX_PLOTTED_MODALITIES} of {len(mods)} modalities."
    mods = mods[:MAX_PLOTTED_MODALITIES]
    mod_names = join_names(mods)
    alt = f"Scatter plots of the scores of “{key}” in {mod_names}, by class, with training and new samples apart."
    yield Plot(partial(pl.discriminants, results.mdata, key, mods=mods), alt, caption)


def _plot_components(results: ReportResults, key: str) -> Blocks:
    ratios = results.entries[key]["variance_ratio"][:2]
    if len(ratios) < 2:
        yield Text(f"“{key}” has a single component, which is not drawn.", "aside")
        return
    caption = f"The two main directions of variation over all fused modalities (“{key}”). The fusion read no labels."
    alt = f"Scatter plot of the samples on two kernel principal components, with {ratios.sum():.0%} of the variance."
    yield Plot(partial(pl.kernel_pca, results.mdata, key), alt, caption)


def _plot_weights(results: ReportResults, key: str) -> Blocks:
    entry = results.entries[key]
    weights = entry["kernel_weights"].groupby("modality", observed=True)["weight"].sum()
    weights = (weights / (weights.sum() or 1)).sort_values(ascending=False, kind="stable")
    alt = f"Kernel weights of “{key}”: {join_names(f'{mod} {weight:.0%}' for mod, weight in weights.items())}."
    caption = f"The weights in “{key}”." + (" They were set without the labels." if entry["kind"] == "fusion" else "")
    yield Plot(partial(pl.kernel_weights, results.mdata, key), alt, caption)
