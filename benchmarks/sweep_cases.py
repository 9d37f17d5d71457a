"""The cases of sweep.py: each public function, with a lower bound or a comparable function as its baseline."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib.pyplot as plt
import mudata
import numpy as np
import pandas as pd
from front_ends import run_command, write_tables
from measurement import time_call
from scipy.stats import hypergeom
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFpr, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import resample

import omicsint as oi
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint.models._registry import MODEL_FACTORIES

Workload = Callable[..., Any]

# The maximum number of features per modality in the cases whose baselines are slow.
MAX_XLSX_FEATURES = 200
MAX_BOX_COX_FEATURES = 40

# The methods that every fit and every ranking inside a tool calls.
FIT_METHOD = (oi.models.MultimodalClassifier, "_fit_dataset")
RANK_METHOD = (oi.ranking.FeatureRanker, "rank_dataset")


class MethodTimer:
    """A lower bound on a workload's time: the time spent in the given methods, each a (class, method name) pair."""

    def __init__(self, *methods: tuple[type, str]) -> None:
        self.methods = methods
        self.seconds = 0.0
        self.is_timing = False

    def time_workload(self, workload: Workload) -> tuple[float, float]:
        """Return the wall seconds of one call of `workload`, and the seconds of it that were spent in the methods."""
        with ExitStack() as stack:
            for cls, name in self.methods:
                stack.enter_context(patch.object(cls, name, self._wrap_method(getattr(cls, name))))
            return time_call(workload).wall_seconds, self.seconds

    def _wrap_method(self, method: Workload) -> Workload:
        def call_with_timer(*args: Any, **kwargs: Any) -> Any:
            if self.is_timing:  # The outermost call's time includes this nested call.
                return method(*args, **kwargs)
            self.is_timing = True
            start = time.perf_counter()
            try:
                return method(*args, **kwargs)
            finally:
                self.seconds += time.perf_counter() - start
                self.is_timing = False

        return call_with_timer


@dataclass(frozen=True)
class Case:
    """A table row. `make_input` creates the argument of `workload`, untimed. A list of baselines is summed."""

    function_name: str
    note: str
    workload: Workload
    baseline_title: str = ""
    baseline: Workload | list[Workload] | MethodTimer | None = None
    make_input: Workload | None = None

    @property
    def row_title(self) -> str:
        """The row's first entry."""
        return ", ".join(filter(None, [self.function_name and f"`{self.function_name}`", self.note]))


def compute_clr(X: np.ndarray) -> np.ndarray:
    log_values = np.log(X)
    return log_values - log_values.mean(axis=1, keepdims=True)


class CaseFactory:
    """The cases for one cohort. They must run in order: plots and writers read what the tools stored in `mdata`."""

    def __init__(self, n_samples: int, n_features: int, seed: int, directory: Path) -> None:
        simulate = partial(oi.datasets.simulate_linear, n_samples, n_features=n_features, random_state=seed)
        self.mdata = simulate()
        self.input_mdata = self.mdata.copy()  # Stays without results.
        self.test_sample = simulate(n_test=1)[-1:].copy()
        self.directory = directory
        self.rng = np.random.default_rng(seed)
        self.tables = {mod: adata.to_df() for mod, adata in self.input_mdata.mod.items()}
        self.X = np.hstack(list(self.tables.values()))
        self.y = self.mdata.obs["label"].cat.codes.to_numpy()

    def __iter__(self) -> Iterator[Case]:
        yield from self.iter_reader_cases()
        yield from self.iter_preprocessing_cases()
        yield from self.iter_fit_cases()
        yield from self.iter_analysis_cases()
        yield from self.iter_plot_cases()
        yield from self.iter_output_cases()

    def bind_function(self, function_name: str, *args: Any, **kwargs: Any) -> Workload:
        """Return a workload that calls a public function on `self.mdata`."""
        return partial(attrgetter(function_name)(oi), self.mdata, *args, **kwargs)

    def bind_estimator(self, estimator: Any) -> Workload:
        """Return a workload that fits a scikit-learn estimator on the concatenated modalities."""
        return lambda: clone(estimator).fit(self.X, self.y)

    @cached_property
    def fitted_model(self) -> oi.models.MultimodalClassifier:
        """The model that the case `tl.deep_ida` stored."""
        return oi.get.model(self.mdata, "deep_ida")

    def iter_reader_cases(self) -> Iterator[Case]:
        """Yield the readers."""
        csv_paths = write_tables(self.input_mdata, self.directory)
        xlsx_paths = {mod: self.directory / f"{mod}.xlsx" for mod in self.tables}
        for mod, table in self.tables.items():
            table.iloc[:, :MAX_XLSX_FEATURES].to_excel(xlsx_paths[mod], index_label="sample")
        for note, paths, read_table in (
            ("csv", csv_paths, pd.read_csv),
            (f"xlsx, ≤ {2 * MAX_XLSX_FEATURES} features", xlsx_paths, pd.read_excel),
        ):
            workload = partial(oi.read_tables, paths, samples=self.directory / "samples.csv", label="label")
            baselines: list[Workload] = [partial(read_table, path, index_col=0) for path in paths.values()]
            yield Case("read_tables", note, workload, f"`pandas.{read_table.__name__}`", baselines)
        self.input_mdata.write_h5mu(self.directory / "input.h5mu")
        yield make_read_h5mu_case(self.directory / "input.h5mu", "")

    def iter_preprocessing_cases(self) -> Iterator[Case]:
        """Yield the steps, on positive values. For those that handle missing values, 10% of the entries are NaN."""
        positive_tables = {mod: np.exp(table) for mod, table in self.tables.items()}
        nan_tables = {mod: table.mask(self.rng.random(table.shape) < 0.1) for mod, table in positive_tables.items()}
        narrow_tables = {mod: table.iloc[:, :MAX_BOX_COX_FEATURES] for mod, table in positive_tables.items()}

        def make_baseline(transformer: Any) -> tuple[str, Workload]:
            return f"`{type(transformer).__name__}`", lambda X: clone(transformer).fit_transform(X, self.y)

        steps: dict[str, tuple[dict[str, Any], str, Workload]] = {
            "log": (positive_tables, "numpy", np.log1p),
            "clr": (positive_tables, "numpy", compute_clr),
            "box_cox": (narrow_tables, *make_baseline(PowerTransformer("box-cox", standardize=False))),
            "scale": (positive_tables, *make_baseline(StandardScaler())),
            "impute": (nan_tables, *make_baseline(SimpleImputer(strategy="median"))),
            "filter_missing": (nan_tables, "numpy", lambda X: X[:, np.isnan(X).mean(axis=0) <= 0.2]),
            "filter_variance": (positive_tables, *make_baseline(VarianceThreshold())),
            "anova_screen": (self.tables, *make_baseline(SelectFpr())),
        }
        for name, (tables, baseline_title, baseline) in steps.items():
            baselines: list[Workload] = [partial(baseline, table.to_numpy()) for table in tables.values()]
            make_input = partial(assemble_mudata, tables, self.input_mdata.obs[["label"]], label="label")
            note = f"≤ {2 * MAX_BOX_COX_FEATURES} features" if tables is narrow_tables else ""
            yield Case(f"pp.{name}", note, getattr(oi.pp, name), baseline_title, baselines, make_input)

    def iter_fit_cases(self) -> Iterator[Case]:
        """Yield every method but those of the R engine, which r_engine.py times. A default fit tunes in five folds."""

        def make_cv_baseline(title: str, estimator: Any) -> tuple[str, Workload]:
            return f"{title}, 5 folds + 1", self.bind_estimator(CalibratedClassifierCV(estimator, ensemble=False))

        mlp_baseline = make_cv_baseline("MLP", MLPClassifier((64,), max_iter=50, random_state=0))
        lda_baseline = make_cv_baseline("LDA", LinearDiscriminantAnalysis())
        grid = {"C": [0.3, 3, 30], "gamma": np.array([0.25, 1]) / self.X.shape[1]}
        svc_baseline = ("SVC, grid of 6", self.bind_estimator(GridSearchCV(SVC(), grid)))
        lasso = LogisticRegressionCV(Cs=5, l1_ratios=[1], solver="liblinear", random_state=0)
        baselines = {
            **dict.fromkeys(["ida", "sida"], lda_baseline),
            **dict.fromkeys([name for name in MODEL_FACTORIES if name.startswith(("mkl", "svm"))], svc_baseline),
            "deep_ida_paper": ("one MLP, 512-256-64", self.bind_estimator(MLPClassifier((512, 256, 64), max_iter=50))),
            "elastic_net": ("`LogisticRegressionCV`, lasso", self.bind_estimator(OneVsRestClassifier(lasso))),
            "ridge": ("`LogisticRegressionCV`", self.bind_estimator(LogisticRegressionCV(l1_ratios=[0]))),
            "random_forest": make_cv_baseline("forest", RandomForestClassifier(50, random_state=0)),
            "rkcca": make_cv_baseline(
                "Fourier features, LDA",
                make_pipeline(RBFSampler(gamma="scale", n_components=2048), LinearDiscriminantAnalysis()),
            ),
        }
        fit_workloads = {}
        for name in [name for name in MODEL_FACTORIES if name != "auto" and not name.endswith("_r")]:
            function_name = f"tl.{name}" if name in oi.tl.__all__ else "tl.fit"
            note = ""
            settings: dict[str, object] = {"progress": False}
            if name == "random_forest":
                note = f"{name}, 50 trees"
                settings["model"] = oi.models.RandomForest(n_trees=50)
            elif function_name == "tl.fit":
                note = name
                settings["model"] = name
            if name in ("deep_ida", "mkl"):  # Later cases read these results from `self.mdata`.
                fit_workloads[name] = self.bind_function(function_name, **settings)
                make_input = None
            else:
                fit_workloads[name] = partial(attrgetter(function_name)(oi), **settings)
                make_input = self.input_mdata.copy
            yield Case(function_name, note, fit_workloads[name], *baselines.get(name, mlp_baseline), make_input)

        members = ["deep_ida", "elastic_net", "mkl"]
        yield Case(
            "tl.auto",
            f"of {', '.join(members)}",
            partial(oi.tl.auto, members=members, progress=False),
            "their fits",
            [fit_workloads[name] for name in members],
            self.input_mdata.copy,
        )
        test_tables = {mod: adata.to_df() for mod, adata in self.test_sample.mod.items()}
        yield Case(
            "tl.predict",
            "one sample",
            lambda mdata: oi.tl.predict(mdata, self.fitted_model),
            "`predict_proba` of the model",
            lambda: self.fitted_model.predict_proba(test_tables),
            self.test_sample.copy,
        )

    def iter_analysis_cases(self) -> Iterator[Case]:
        """Yield the other tools, the slow ones with reduced settings."""
        matrices = [table.to_numpy() for table in self.tables.values()]
        workload = self.bind_function("tl.audit", verbose=False)
        baselines: list[Workload] = [partial(np.corrcoef, X) for X in matrices]
        baselines.append(self.bind_estimator(SelectFpr()))
        yield Case("tl.audit", "", workload, "sample correlations, ANOVA", baselines)

        methods = ["ida", "mkl"]
        workload = self.bind_function("tl.evaluate", methods=methods, cv=3, n_repeats=1, progress=False, verbose=False)
        note = f"{' and '.join(methods)}, 3 folds once"
        yield Case("tl.evaluate", note, workload, "the fits inside", MethodTimer(FIT_METHOD))

        network = MLPClassifier((64,), max_iter=50, random_state=0)
        resamples = [resample(self.X, self.y, random_state=seed) for seed in range(5)]
        workload = self.bind_function("tl.rank_features", n_bootstraps=len(resamples), progress=False)
        baselines = [partial(network.fit, X, y) for X, y in resamples]
        yield Case("tl.rank_features", "5 bootstraps", workload, "5 MLP fits, no scores", baselines)

        workload = self.bind_function("tl.panel", model="ida", sizes=(5, 20), cv=3, n_bootstraps=2, progress=False)
        note = "ida, 2 sizes, 3 folds, 2 bootstraps"
        yield Case("tl.panel", note, workload, "the fits and rankings inside", MethodTimer(FIT_METHOD, RANK_METHOD))

        genes = self.tables["mod1"].columns
        gene_sets = {
            f"set{index}": self.rng.choice(genes, len(genes) // 4 + 1, replace=False)[:50].tolist()
            for index in range(1000)
        }
        gene_sets["signal"] = genes[:10].tolist()
        top_genes = set(genes[: len(genes) // 10])

        def compute_p_values() -> np.ndarray:
            counts = [(len(top_genes.intersection(gene_set)), len(gene_set)) for gene_set in gene_sets.values()]
            overlaps, set_sizes = np.array(counts).T
            return hypergeom.sf(overlaps - 1, len(genes), set_sizes, len(top_genes))

        workload = self.bind_function("tl.enrich", gene_sets, mods="mod1", max_q=None)
        yield Case("tl.enrich", "1,000 sets", workload, "`scipy.stats.hypergeom`", compute_p_values)

        baselines = [partial(rbf_kernel, X) for X in matrices]
        yield Case("tl.fuse_kernels", "", self.bind_function("tl.fuse_kernels"), "`rbf_kernel`", baselines)
        baseline = self.bind_estimator(KernelPCA(2, kernel="rbf"))
        yield Case("tl.kernel_pca", "", self.bind_function("tl.kernel_pca"), "`KernelPCA`", baseline)
        yield Case("tl.kernel_pca", "gradient importance", self.bind_function("tl.kernel_pca", importance="gradient"))

    def iter_plot_cases(self) -> Iterator[Case]:
        """Yield every plot, saved as PNG."""
        result_keys = {
            **dict.fromkeys(["discriminants", "correlation", "loss"], "deep_ida"),
            **dict.fromkeys(["kernel_weights", "kernel_similarity"], "mkl"),
            **dict.fromkeys(["roc", "precision_recall", "confusion", "calibration"], "evaluate"),
        }
        for name in oi.pl.__all__:
            yield self._make_plot_case(name, result_keys.get(name))

    def _make_plot_case(self, name: str, key: str | None) -> Case:
        path = self.directory / "plot.png"
        layout: dict[str, Any] = {}

        def save_plot() -> None:
            figure = self.bind_function(f"pl.{name}", key, save=path)()
            layout.update(figsize=figure.get_size_inches(), ncols=len(figure.axes))
            plt.close(figure)

        def save_empty_axes() -> None:
            figure, _ = plt.subplots(**layout)
            figure.savefig(path, dpi=200)
            plt.close(figure)

        return Case(f"pl.{name}", "", save_plot, "as many empty axes", save_empty_axes)

    def iter_output_cases(self) -> Iterator[Case]:
        """Yield the getters, the report, and the functions that write and read models and results."""
        result_keys = {"model": "deep_ida", "predictions": "deep_ida"}
        getters = [self.bind_function(f"get.{name}", result_keys.get(name)) for name in oi.get.__all__]
        yield Case("get", f"all {len(getters)}", lambda: [getter() for getter in getters])

        workload = self.bind_function("report", self.directory / "report.html", overwrite=True)
        savefig_timer = MethodTimer((plt.Figure, "savefig"))
        yield Case("report", "of the results above", workload, "writing its figures as SVG", savefig_timer)

        model_path = self.directory / "model.omicsint"
        arrays: dict[str, Any] = {}

        def load_arrays() -> None:
            with np.load(model_path) as archive:
                arrays.update(archive)

        def save_arrays() -> None:
            np.savez(self.directory / "baseline.npz", **arrays)

        def prepare_model() -> oi.models.MultimodalClassifier:
            """Return the model, after filling `arrays` with the contents of its file for the baseline."""
            oi.save_model(self.fitted_model, model_path)
            load_arrays()
            return self.fitted_model

        yield Case("save_model", "", partial(oi.save_model, path=model_path), "`np.savez`", save_arrays, prepare_model)
        yield Case("load_model", "", partial(oi.load_model, model_path), "`np.load`", load_arrays)

        results_path = self.directory / "results.h5mu"
        workload = partial(self.mdata.write_h5mu, results_path)
        baseline = partial(self.input_mdata.write_h5mu, self.directory / "input.h5mu")
        yield Case("MuData.write_h5mu", "with results", workload, "without", baseline)
        yield make_read_h5mu_case(results_path, "with results")


def make_read_h5mu_case(path: Path, note: str) -> Case:
    return Case("read_h5mu", note, partial(oi.read_h5mu, path), "`mudata.read_h5mu`", partial(mudata.read_h5mu, path))


def bind_python(*arguments: object, expected_exit_code: int = 0) -> Workload:
    """Return a workload that runs a new Python process with `arguments`."""
    return partial(run_command, [sys.executable, *arguments], expected_exit_code=expected_exit_code)


def iter_startup_cases() -> Iterator[Case]:
    """Yield the cases that start a new process, which do not depend on a cohort."""
    baseline = bind_python("-c", "pass")
    yield Case("", "Start-up: `import omicsint`", bind_python("-c", "import omicsint"), "Python's own", baseline)
    yield Case("", "Start-up: `omicsint --help`", bind_python("-m", "omicsint", "--help"), "Python's own", baseline)
    workload = bind_python("-c", "import omicsint.tl")
    baseline = bind_python("-c", "import mudata, sklearn.svm")
    yield Case("", "Start-up: `import omicsint.tl`", workload, "mudata, scikit-learn", baseline)
