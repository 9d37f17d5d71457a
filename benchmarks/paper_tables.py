"""The papers' tables as data: each row's method in omicsint, and the figures that were published for it.

The sources are the supplement of Wang and Safo's Deep IDA paper, and Briscik et al.'s MKL preprint of 28 March 2024.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    """One method, with its settings and its published figures."""

    title: str
    method: str
    published: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    top_features: float | None = None
    """Fit on this count or fraction of each modality's features, selected by Deep IDA's bootstrap ranking."""
    selection: str | None = None
    """The selection whose true positive rates are reported: "bootstrap", "teacher_student" or SIDA's "embedded"."""


@dataclass(frozen=True)
class PaperTable:
    """Rows that share their data. `data_spec` is a data set's name and parameters, for `reproduce.make_draw`."""

    title: str
    data_spec: tuple[object, ...]
    metrics: tuple[str, ...]
    rows: list[Row]
    n_draws: int
    """The number of draws of a full-size run."""
    n_quick_draws: int = 1
    scored_modalities: tuple[str, ...] = ()
    """The modalities whose true positive rates are reported."""


DEFAULT_METHOD_ROWS = [Row("Deep IDA, default", "deep_ida"), Row("`auto`", "auto")]


def _make_linear_table(
    setting: int, cca_method: str, cca_title: str, network: dict[str, object], published: list[str]
) -> PaperTable:
    figures = iter(published)
    rows = [
        Row("Deep IDA on the top 20", "deep_ida_paper", next(figures), network, 20, "bootstrap"),
        Row("Deep IDA + TS", "deep_ida_paper", next(figures), network, None, "teacher_student"),
        Row("SIDA", "sida", next(figures), selection="embedded"),
        Row(f"{cca_title} + TS", cca_method, next(figures), selection="teacher_student"),
        Row(f"{cca_title} on the top 20", cca_method, next(figures), top_features=20),
        Row("SVM", "svm", next(figures)),
        Row("SVM on the top 20", "svm", next(figures), top_features=20),
        Row("Deep IDA, default, on the top 20", "deep_ida", top_features=20),
    ]
    scored_modalities = ("mod1", "mod2", "mod3")[: setting + 1]
    title = f"Deep IDA table 2, linear setting {setting}"
    return PaperTable(title, ("linear", setting), ("error %",), rows + DEFAULT_METHOD_ROWS, 20, 1, scored_modalities)


def _make_nonlinear_table(setting: int, n_samples: int, n_features: int, depth: int) -> PaperTable:
    network = {"hidden": (256,) * depth + (64,), "n_latent": 20, "batch_size": min(n_samples, 500)}
    rows = [
        Row("Deep IDA on the top 10%", "deep_ida_paper", "", network, 0.1, "bootstrap"),
        Row("Deep IDA + TS", "deep_ida_paper", "", network, None, "teacher_student"),
        Row("SIDA", "sida", selection="embedded"),
        Row("Deep CCA + TS", "deep_cca", selection="teacher_student"),
        Row("Deep CCA on the top 10%", "deep_cca", top_features=0.1),
        Row("SVM", "svm"),
        Row("SVM on the top 10%", "svm", top_features=0.1),
    ]
    title = f"Deep IDA table 8, nonlinear setting {setting}"
    return PaperTable(
        title, ("nonlinear", n_samples, n_features), ("accuracy %",), rows + DEFAULT_METHOD_ROWS, 20, 1, ("mod1",)
    )


_MNIST_NETWORK: dict[str, object] = {"hidden": (512, 256, 64), "n_latent": 20}
_MNIST_ROWS = [
    Row("SVM", "svm", "93.75"),
    Row(
        "Deep CCA + SVM", "deep_cca", "97.01", _MNIST_NETWORK | {"n_components": None, "noise": 0, "scaling": "center"}
    ),
    Row("Deep IDA + nearest centroid", "deep_ida_paper", "97.74", _MNIST_NETWORK),
    Row("Deep IDA + SVM", "deep_ida_paper", "99.15", _MNIST_NETWORK | {"head": "svm"}),
    Row("RKCCA + SVM", "rkcca", "91.79", {"scaling": "center"}),
    DEFAULT_METHOD_ROWS[0],
]
_COVID_ROWS = [
    Row("Deep IDA", "deep_ida_paper", "", {"hidden": (512,), "n_latent": 20, "epochs": 20}),
    Row("Deep IDA on the top 50", "deep_ida_paper", "", {"hidden": (512, 256), "n_latent": 20, "epochs": 20}, 50),
    Row("Deep IDA on the top 10%", "deep_ida_paper", "", {"hidden": (256, 64), "n_latent": 20, "epochs": 20}, 0.1),
    Row("Deep GCCA on the top 50", "deep_gcca", "", {"hidden": (256,), "n_latent": 20, "epochs": 150}, 50),
    Row("SIDA", "sida"),
    Row("SVM", "svm"),
    *DEFAULT_METHOD_ROWS,
]

_MKL_METHODS = {
    "SVM concat": "mkl_concat",
    "SVM naive": "mkl_average",
    "SEMKL-SVM": "mkl_semkl",
    "STATIS-UMKL + SVM": "mkl_statis",
    "Deep MKL": "deep_mkl",
    "Cross-Modal Deep MKL": "cross_modal",
    "MOGONET": "mogonet",
}
_ROSMAP_PUBLISHED = {
    "SVM concat": "0.765 ± 0.019 / 0.863 ± 0.044 / 0.763 ± 0.015",
    "SVM naive": "0.790 ± 0.006 / 0.881 ± 0.010 / 0.778 ± 0.018",
    "SEMKL-SVM": "0.775 ± 0.039 / 0.869 ± 0.035 / 0.763 ± 0.037",
    "STATIS-UMKL + SVM": "0.784 ± 0.038 / 0.878 ± 0.019 / 0.772 ± 0.039",
    "Deep MKL": "0.747 ± 0.018 / 0.810 ± 0.021 / 0.762 ± 0.014",
    "Cross-Modal Deep MKL": "0.732 ± 0.012 / 0.808 ± 0.018 / 0.752 ± 0.025",
    "MOGONET": "0.787 ± 0.027 / 0.878 ± 0.021 / 0.791 ± 0.045",
}
_BRCA_PUBLISHED = {
    "SVM concat": "0.793 ± 0.018 / 0.800 ± 0.016 / 0.776 ± 0.017",
    "SVM naive": "0.838 ± 0.008 / 0.849 ± 0.008 / 0.828 ± 0.011",
    "STATIS-UMKL + SVM": "0.846 ± 0.011 / 0.858 ± 0.010 / 0.837 ± 0.018",
    "Deep MKL": "0.835 ± 0.016 / 0.840 ± 0.019 / 0.801 ± 0.021",
    "Cross-Modal Deep MKL": "0.827 ± 0.027 / 0.829 ± 0.029 / 0.794 ± 0.039",
    "MOGONET": "0.736 ± 0.038 / 0.726 ± 0.041 / 0.65 ± 0.053",
}


def _make_mkl_rows(published: dict[str, str]) -> list[Row]:
    extra_rows = [Row("Elastic net", "elastic_net"), Row("Random forest", "random_forest"), Row("MKL, default", "mkl")]
    published_rows = [Row(title, _MKL_METHODS[title], figures) for title, figures in published.items()]
    return published_rows + extra_rows + DEFAULT_METHOD_ROWS


_BINARY_METRICS = ("accuracy", "AUC", "F1")
TABLES_BY_PART: dict[str, list[PaperTable]] = {
    "linear": [
        _make_linear_table(
            1,
            "deep_cca",
            "Deep CCA",
            {"hidden": (512, 256, 64), "n_latent": 10},
            [
                *("24.69 / 100.00 / 95.25", "33.87 / 33.25 / 21.75", "20.81 / 99.50 / 93.50", "33.17 / 4.25 / 3.25"),
                *("22.95", "31.53", "22.03"),
            ],
        ),
        _make_linear_table(
            2,
            "deep_gcca",
            "Deep GCCA",
            {"hidden": (512, 256), "n_latent": 20},
            [
                *("23.16 / 100.00 / 94.75 / 78.75", "31.22 / 72.00 / 57.75 / 47.75", "19.79 / 99.75 / 99.50 / 97.25"),
                *("60.01 / 2.0 / 2.0 / 2.25", "57.40", "29.06", "19.56"),
            ],
        ),
    ],
    "mnist": [PaperTable("Deep IDA table 3, noisy MNIST", ("mnist",), ("accuracy %",), _MNIST_ROWS, 1)],
    "nonlinear": [
        _make_nonlinear_table(1, 350, 500, 10),
        _make_nonlinear_table(2, 5250, 500, 6),
        _make_nonlinear_table(3, 350, 2000, 7),
        _make_nonlinear_table(4, 5250, 2000, 6),
    ],
    "covid": [PaperTable("Deep IDA, COVID-19", ("covid",), ("accuracy %", "balanced accuracy %"), _COVID_ROWS, 20)],
    "rosmap": [
        PaperTable(
            "MKL table 4, ROSMAP re-splits", ("rosmap", False), _BINARY_METRICS, _make_mkl_rows(_ROSMAP_PUBLISHED), 5, 2
        ),
        PaperTable(
            "ROSMAP, shipped split",
            ("rosmap", True),
            _BINARY_METRICS,
            _make_mkl_rows(dict.fromkeys(_ROSMAP_PUBLISHED, "")),
            5,
        ),
    ],
    "brca": [
        PaperTable(
            "MKL table 3, BRCA", ("brca",), ("accuracy", "weighted F1", "macro F1"), _make_mkl_rows(_BRCA_PUBLISHED), 5
        )
    ],
}
