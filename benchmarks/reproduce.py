"""Reproduce the tables of the Deep IDA and MKL papers, and print the results with the published figures, as Markdown.

python benchmarks/reproduce.py DIRECTORY [linear mnist nonlinear covid rosmap brca] [--quick] [--draws N] [--jobs N]

`brca` downloads its data, so it runs only when named. docs/reproduction.md has the protocols.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import load_noisy_mnist, read_mudata
from joblib import Parallel, delayed
from measurement import format_header, format_row
from mudata import MuData
from paper_tables import TABLES_BY_PART, PaperTable, Row
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import train_test_split

import omicsint as oi
from omicsint.models import SIDA, MultimodalClassifier, Predictions
from omicsint.models._registry import make_model
from omicsint.preprocessing import AnovaScreen, VarianceFilter
from omicsint.ranking import FeatureRanker

RowResult = list[float] | str
"""A row's scores on one draw, or the message of the exception that it raised."""

POSITIVE_CLASS = "AD"
METRICS: dict[str, Callable[[np.ndarray, Predictions, list[str]], float]] = {
    "error %": lambda y, predictions, _: 100 * np.mean(y != predictions.labels),
    "accuracy %": lambda y, predictions, _: 100 * np.mean(y == predictions.labels),
    "balanced accuracy %": lambda y, predictions, _: 100 * balanced_accuracy_score(y, predictions.labels),
    "accuracy": lambda y, predictions, _: np.mean(y == predictions.labels),
    "AUC": lambda y, predictions, classes: roc_auc_score(
        y == POSITIVE_CLASS, predictions.proba[:, classes.index(POSITIVE_CLASS)]
    ),
    "F1": lambda y, predictions, _: f1_score(y, predictions.labels, pos_label=POSITIVE_CLASS),
    "weighted F1": lambda y, predictions, _: f1_score(y, predictions.labels, average="weighted"),
    "macro F1": lambda y, predictions, _: f1_score(y, predictions.labels, average="macro"),
}


@dataclass(frozen=True)
class RunConfig:
    """The seeds, data sizes and replicate counts of a run."""

    first_seed: int
    """Defaults were chosen on seeds below 100."""
    max_samples: int
    max_features: int
    n_images: int
    n_bootstraps: int
    n_students: int


RUN_CONFIGS = {
    "full": RunConfig(100, max_samples=5250, max_features=2000, n_images=50_000, n_bootstraps=50, n_students=5),
    "quick": RunConfig(100, max_samples=1050, max_features=2000, n_images=4000, n_bootstraps=10, n_students=1),
    "smoke": RunConfig(0, max_samples=45, max_features=30, n_images=150, n_bootstraps=2, n_students=1),
}


@dataclass
class Draw:
    """One training and test set, with a cache of the rankings that a table's rows share."""

    mdata: MuData
    label: str
    train_mask: np.ndarray
    seed: int
    config: RunConfig
    preprocess: list[object] | None = None
    _rankings: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def label_strings(self) -> pd.Series:
        """The labels, as strings."""
        return self.mdata.obs[self.label].astype(str)

    def get_tables(self, mask: np.ndarray, ranking: pd.DataFrame | None = None) -> dict[str, pd.DataFrame]:
        """Return the modalities of the samples in `mask`, with all features or only those in `ranking`."""
        sample_names = self.mdata.obs_names[mask]
        tables = {}
        for mod, adata in self.mdata.mod.items():
            columns = slice(None) if ranking is None else ranking.loc[ranking["modality"] == mod, "feature"]
            tables[mod] = adata.to_df().reindex(sample_names).loc[:, columns]
        return tables

    def build_model(self, row: Row) -> MultimodalClassifier:
        """Return the unfitted model of `row`. With `row.top_features`, it omits the filters in `preprocess`."""
        preprocess = None if row.top_features else self.preprocess
        return make_model(row.method, self.seed).set_params(preprocess=preprocess, **row.settings)

    def rank_features(self, teacher_row: Row | None = None) -> pd.DataFrame:
        """Return the cached ranking on the training samples: teacher-student for a row, else Deep IDA's bootstrap."""
        key = teacher_row.title if teacher_row else ""
        if key not in self._rankings:
            ranker = FeatureRanker(
                self.build_model(teacher_row or Row("", "deep_ida")),
                method="teacher_student" if teacher_row else "bootstrap",
                n_bootstraps=self.config.n_students if teacher_row else self.config.n_bootstraps,
                progress=False,
                random_state=self.seed,
            )
            self._rankings[key] = ranker.fit(
                self.get_tables(self.train_mask), self.label_strings[self.train_mask]
            ).ranking_
        return self._rankings[key]

    def select_top_features(self, top_features: float) -> pd.DataFrame:
        """Return the top rows of each modality's bootstrap ranking. `top_features` is a count or a fraction."""
        ranking = self.rank_features()
        feature_counts = ranking.groupby("modality", observed=True)["rank"].transform("size")
        max_rank = top_features if top_features >= 1 else (top_features * feature_counts).round().clip(1)
        return ranking[ranking["rank"] <= max_rank]

    def compute_true_positive_rate(self, mod: str, features: pd.Index) -> float:
        """Return the percentage of the k signal features of `mod` that are among the first k of `features`."""
        is_signal = self.mdata[mod].var["signal"]
        return 100 * is_signal[features[: is_signal.sum()]].sum() / is_signal.sum()


def draw_stratified_mask(labels: pd.Series, train_size: float, seed: int) -> np.ndarray:
    train_names, _ = train_test_split(labels.index, train_size=train_size, stratify=labels, random_state=seed)
    return labels.index.isin(train_names)


def make_draw(data_directory: Path, table: PaperTable, index: int, config: RunConfig) -> Draw:
    """Simulate or split the data of `table`."""
    seed = config.first_seed + index
    label = "label"
    train_mask = None
    preprocess: list[object] | None = None
    match table.data_spec:
        case "linear", int(setting):
            n_samples = min(540, config.max_samples)
            n_features = min(1000, config.max_features)
            mdata = oi.datasets.simulate_linear(
                n_samples, n_features=n_features, setting=setting, n_test=2 * n_samples, random_state=seed
            )
        case "nonlinear", int(n_samples), int(n_features):
            n_samples = min(n_samples, config.max_samples)
            n_features = min(n_features, config.max_features)
            mdata = oi.datasets.simulate_nonlinear(
                n_samples, n_features=n_features, n_test=n_samples, random_state=seed
            )
        case ("mnist",):
            indices = np.r_[: config.n_images, 60_000 : 60_000 + min(10_000, config.n_images)]
            mdata = load_noisy_mnist(data_directory, indices, train_mask=indices < 60_000, seed=seed)
        case ("covid",):
            label = "group"
            mdata = read_mudata(data_directory, "covid", label)
            train_mask = draw_stratified_mask(mdata.obs[label], 74, seed)
            preprocess = [VarianceFilter(quantile=0.25), AnovaScreen()]
        case "rosmap", is_shipped_split:
            label = "diagnosis"
            mdata = read_mudata(data_directory, "rosmap", label)
            train_mask = mdata.obs["split" if is_shipped_split else f"split_{index % 5}"] == "train"
        case ("brca",):
            label = "subtype"
            mdata = oi.datasets.brca()
            train_mask = draw_stratified_mask(mdata.obs[label], 0.7, index)
    train_mask = np.asarray(mdata.obs["train"] if train_mask is None else train_mask)
    return Draw(mdata, label, train_mask, seed, config, preprocess)


def score_row(draw: Draw, table: PaperTable, row: Row) -> list[float]:
    """Return the metrics of `row` on the test samples, followed by its true positive rates."""
    top_ranking = draw.select_top_features(row.top_features) if row.top_features else None
    model = draw.build_model(row).fit(
        draw.get_tables(draw.train_mask, top_ranking), draw.label_strings[draw.train_mask]
    )
    predictions = model.predict_all(draw.get_tables(~draw.train_mask, top_ranking))
    y_test = draw.label_strings[predictions.samples].to_numpy()
    scores = [METRICS[name](y_test, predictions, list(model.classes_)) for name in table.metrics]
    for mod in table.scored_modalities if row.selection else ():
        if row.selection == "embedded":
            features = get_sida_features(model, mod)
        else:
            ranking = draw.rank_features(row if row.selection == "teacher_student" else None)
            features = pd.Index(ranking[ranking["modality"] == mod].sort_values("rank")["feature"])
        scores.append(draw.compute_true_positive_rate(mod, features))
    return scores


def get_sida_features(model: SIDA, mod: str) -> pd.Index:
    """Return the features with non-zero loadings, in descending order of their loadings' norm."""
    return pd.Index(model.selected_[mod][np.argsort(-np.linalg.norm(model.loadings_[mod], axis=1))])


def run_draw(
    data_directory: Path, table: PaperTable, index: int, config: RunConfig
) -> tuple[list[RowResult], str, float]:
    """Return each row's result, a description of the draw's shape, and the CPU seconds."""
    start = time.process_time()
    draw = make_draw(data_directory, table, index, config)
    results: list[RowResult] = []
    for row in table.rows:
        try:
            results.append(score_row(draw, table, row))
        except Exception as error:  # A method's exception is printed in its row, and the other rows still run.
            results.append(f"{type(error).__name__}: {' '.join(str(error).split())}")
    sample_counts = f"{draw.train_mask.sum():,} training and {(~draw.train_mask).sum():,} test samples"
    feature_counts = " + ".join(f"{adata.n_vars:,}" for adata in draw.mdata.mod.values())
    return results, f"{sample_counts}, {feature_counts} features", time.process_time() - start


def summarize_row(table: PaperTable, results: list[RowResult]) -> str:
    """Return the mean ± standard deviation over the draws, or the first error: a mean of the rest would be biased."""
    errors = [result for result in results if isinstance(result, str)]
    if errors:
        return f"failed in {len(errors)} of {len(results)}: {errors[0]}".replace("|", "/")
    decimals = 2 if table.metrics[0].endswith("%") else 3
    return " / ".join(
        f"{scores.mean():.{decimals}f}" + (f" ± {scores.std(ddof=1):.{decimals}f}" if len(scores) > 1 else "")
        for scores in np.array(results).T
    )


def format_table(table: PaperTable, summaries: list[str], note: str) -> str:
    metric_names = " / ".join([*table.metrics, *(f"TPR-{mod[-1]} %" for mod in table.scored_modalities)])
    lines = [f"### {table.title}", "", f"Figures: {metric_names}. {note}".strip(), ""]
    lines.append(format_header("Method", "Published", "Ours"))
    for row, summary in zip(table.rows, summaries, strict=True):
        lines.append(format_row(row.title, row.published or "–", summary))
    return "\n".join([*lines, ""])


def run_table(
    data_directory: Path, table: PaperTable, config: RunConfig, *, n_draws: int, n_jobs: int
) -> tuple[str, bool]:
    """Return the Markdown text of `table`, and whether every row succeeded."""
    empty_summaries = [""] * len(table.rows)
    if not n_draws:
        return format_table(table, empty_summaries, ""), True
    try:
        jobs = (delayed(run_draw)(data_directory, table, index, config) for index in range(n_draws))
        draw_results, shapes, cpu_seconds = zip(*Parallel(n_jobs)(jobs), strict=True)
    except (OSError, ValueError) as error:
        return format_table(table, empty_summaries, f"Not run, because its data could not be loaded: {error}"), False
    note = f"{n_draws} draw{'s' * (n_draws > 1)} of {shapes[0]}; {sum(cpu_seconds):.0f} CPU s."
    summaries = [summarize_row(table, list(row_results)) for row_results in zip(*draw_results, strict=True)]
    has_errors = any(isinstance(result, str) for results in draw_results for result in results)
    return format_table(table, summaries, note), not has_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of cohorts")
    parser.add_argument("parts", nargs="*", help="by default, all but brca")
    parser.add_argument("--draws", type=int, help="the number of draws per table; 0 prints only the published figures")
    parser.add_argument("--jobs", type=int, default=-1, help="the number of draws that run in parallel")
    size_flags = parser.add_mutually_exclusive_group()
    size_flags.add_argument("--quick", dest="size", action="store_const", const="quick", help="fewer and smaller draws")
    size_flags.add_argument("--smoke", dest="size", action="store_const", const="smoke", help="only check that it runs")
    options = parser.parse_intermixed_args()
    unknown_parts = [name for name in options.parts if name not in TABLES_BY_PART]
    if unknown_parts:
        parser.error(f"unknown parts {unknown_parts}; choose from {list(TABLES_BY_PART)}")
    if (options.draws or 0) < 0:
        parser.error("--draws must be 0 or more")
    size = options.size or "full"
    all_succeeded = True
    for part_name in options.parts or [name for name in TABLES_BY_PART if name != "brca"]:
        for table in TABLES_BY_PART[part_name]:
            default_draws = {"full": table.n_draws, "quick": table.n_quick_draws, "smoke": 1}[size]
            n_draws = default_draws if options.draws is None else options.draws
            text, succeeded = run_table(options.data, table, RUN_CONFIGS[size], n_draws=n_draws, n_jobs=options.jobs)
            print(text, flush=True)
            all_succeeded &= succeeded
    if not options.parts:
        print("MKL table 3 was not run: name the part `brca` to download its data.")
    sys.exit(not all_succeeded)


if __name__ == "__main__":
    main()
