"""Real cohorts: ACC, which is installed, and ROSMAP and BRCA as published with MOGONET (Wang et al. 2021)."""

import hashlib
from importlib.resources import files
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._docs import document_parameters
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint.datasets._synthetic import make_sample_table

_BASE_URL = "https://raw.githubusercontent.com/txWang/MOGONET/32d9066b7fe289b3f7cdb496a5668834079c274c"

# As `git ls-tree -r` lists them at that commit.
_BLOB_IDS = {
    "BRCA/1_featname.csv": "060ea7ba5f0d82eab6dde8ec5c29ba010aa841f5",
    "BRCA/1_te.csv": "d34625f7875308260b4b83b584c5b8eeffd621da",
    "BRCA/1_tr.csv": "f9592a73980ecb37f332b7a6d9b57b5a99078090",
    "BRCA/2_featname.csv": "08fd266a1de90339d08e5afc2672a44ba0f98e04",
    "BRCA/2_te.csv": "ac5dd437b58659090eb6934e7e3a4a9a52a4a553",
    "BRCA/2_tr.csv": "c58c38acd33f14dd99295c6eb629cc56885af98e",
    "BRCA/3_featname.csv": "291dd56ba3c6c2dc7cdd74bded4e457fe15bf290",
    "BRCA/3_te.csv": "7f8a67831896b6302f446dca88f0aeac71103635",
    "BRCA/3_tr.csv": "08e7b9a8c490892df01a474973c3e53efc76beb7",
    "BRCA/labels_te.csv": "44fd92df634fa828e26c9a6766af640987a294ae",
    "BRCA/labels_tr.csv": "500c4965cfb07b192ddee944a022d02e2481ef30",
    "ROSMAP/1_featname.csv": "dc4bfc4e49d8bc69747cb70ecfc84df0c67396cc",
    "ROSMAP/1_te.csv": "c52d01e785471c42a17f0aaeeae5c65822214978",
    "ROSMAP/1_tr.csv": "e35c70223b8506acf45ee46509356db39ea70ea4",
    "ROSMAP/2_featname.csv": "cba7bb0ad97f10021443b60707a4017badb0a236",
    "ROSMAP/2_te.csv": "c2cc6718934085d74a4260c6268e4f023dad7ce3",
    "ROSMAP/2_tr.csv": "64378292cd1ce30af3e2b4462e25de05f498fbc6",
    "ROSMAP/3_featname.csv": "8bde03a76f6ca52aef334fea33f34406adbc5218",
    "ROSMAP/3_te.csv": "266f6f6292f1bf8305c20b9362bdb033d6bc5ea5",
    "ROSMAP/3_tr.csv": "7a5e82a9a2d08b58be531c6c6e9dd657d956a626",
    "ROSMAP/labels_te.csv": "6773b84fcd8e2526d020f7f7f3c9440290bff9c7",
    "ROSMAP/labels_tr.csv": "535f5fa69c9b2e61f1f31ca6e278c24c5f033f63",
}


def acc() -> MuData:
    """Load the TCGA adrenocortical carcinoma cohort: 92 patients in five partly overlapping modalities.

    The data are those of Zheng et al., Cancer Cell 2016, 29:723–736, as reduced for `miniACC` in the Bioconductor
    package MultiAssayExperiment (Artistic License 2.0). They are installed with omicsint, so this works offline.

    Returns
    -------
    Modalities `"rna"` (79 × 198), `"cnv"` (90 × 198), `"protein"` (46 × 33), `"mutation"` (90 × 97) and `"mirna"`
    (80 × 471), with the source's values: the counts in `"rna"` and `"mirna"` are not logged. `obs` holds

    `obs["subtype"]`
        The label: `"C1A"` (43), `"C1B"` (35) or missing (14).
    `obs["age"]`, `obs["sex"]`, `obs["stage"]`, `obs["vital_status"]`, ...
        Clinical data. `vital_status` is 1 for patients who died.
    `obs["mrna_cluster"]`, `obs["methylation_cluster"]`, ...
        The study's other clusterings.

    Examples
    --------
    >>> import omicsint as oi
    >>> oi.datasets.acc().n_obs
    92
    """
    samples = _read_acc_table("samples", dtype={"protein_cluster": "category"})
    names = ("rna", "cnv", "protein", "mutation", "mirna")
    # Parsed from strings, because the float parser of pandas 2 can be wrong in the last digit.
    mods = {name: _read_acc_table(name, dtype="object").astype(float) for name in names}
    return assemble_mudata(mods, samples, label="subtype")


def _read_acc_table(name: str, *, dtype: str | dict[str, str]) -> pd.DataFrame:
    with (files("omicsint_data") / "acc" / f"{name}.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", index_col=0, dtype=dtype)


def rosmap(*, cache_dir: str | PathLike[str] | None = None, base_url: str | None = None) -> MuData:
    """Download the ROSMAP Alzheimer's disease cohort (5 MB): 351 samples, and three modalities of 200 features.

    The features were selected by ANOVA on the published training samples. Scores on the published test set are
    therefore unbiased, but any other split, and any cross-validation, gives optimistic scores.

    Parameters
    ----------
    cache_dir
        The directory for the downloaded files. By default, `omicsint` in the user's cache directory.
    base_url
        An HTTP(S) mirror of the MOGONET repository's root. Its files must be identical to the published ones.

    Returns
    -------
    Modalities `"mrna"`, `"meth"` and `"mirna"`, with

    `obs["diagnosis"]`
        The label: `"NC"` (normal control) or `"AD"`, which is the positive class.
    `obs["train"]`
        The published split: 245 training and 106 test samples.

    Raises
    ------
    OSError
        If a file cannot be downloaded, or differs from the published one.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.rosmap()  # doctest: +SKIP
    """
    return _load_mogonet_cohort("ROSMAP", "diagnosis", ["NC", "AD"], cache_dir, base_url)


@document_parameters(rosmap)
def brca(*, cache_dir: str | PathLike[str] | None = None, base_url: str | None = None) -> MuData:
    """Download the TCGA breast carcinoma cohort (about 55 MB): 875 samples with PAM50 subtypes, in three modalities.

    Returns
    -------
    Modalities `"mrna"` (1,000 features), `"meth"` (1,000) and `"mirna"` (503), with

    `obs["subtype"]`
        The label: `"Normal-like"`, `"Basal-like"`, `"HER2-enriched"`, `"Luminal A"` or `"Luminal B"`.
    `obs["train"]`
        The published split: 612 training and 263 test samples.

    Raises
    ------
    OSError
        If a file cannot be downloaded, or differs from the published one.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.brca()  # doctest: +SKIP
    """
    classes = ["Normal-like", "Basal-like", "HER2-enriched", "Luminal A", "Luminal B"]
    return _load_mogonet_cohort("BRCA", "subtype", classes, cache_dir, base_url)


def _load_mogonet_cohort(
    directory: str, label: str, classes: list[str], cache_dir: str | PathLike[str] | None, base_url: str | None
) -> MuData:
    import pooch

    cache_path = Path(pooch.os_cache("omicsint") if cache_dir is None else cache_dir).expanduser()
    base_url = (_BASE_URL if base_url is None else base_url).rstrip("/") + "/"

    def fetch_table(stem: str) -> Path:
        return _fetch_file(f"{directory}/{stem}.csv", base_url, cache_path)

    train, test = (np.loadtxt(fetch_table(f"labels_{split}"), ndmin=1).astype(int) for split in ("tr", "te"))
    codes = np.concatenate([train, test])
    samples = make_sample_table(codes, classes, np.arange(len(codes)) < len(train), label=label)
    mods = {}
    for number, name in enumerate(("mrna", "meth", "mirna"), start=1):
        features = fetch_table(f"{number}_featname").read_text(encoding="utf-8").splitlines()
        matrices = [np.loadtxt(fetch_table(f"{number}_{split}"), delimiter=",", ndmin=2) for split in ("tr", "te")]
        mods[name] = pd.DataFrame(np.vstack(matrices), index=samples.index, columns=features)
    return assemble_mudata(mods, samples, label=label)


def _fetch_file(name: str, base_url: str, cache_dir: Path) -> Path:
    """Return the path of a copy of `base_url + name` with the expected blob id, downloading it unless it is cached."""
    import pooch

    def download_and_verify(url: str, temporary_path: str, cache: pooch.Pooch) -> None:
        # pooch moves the file into the cache only if this returns. Its own check does not support git blob ids.
        pooch.HTTPDownloader(timeout=30)(url, temporary_path, cache)
        blob_id = _compute_blob_id(Path(temporary_path))
        if blob_id != _BLOB_IDS[name]:
            raise OSError(f"its content is not the published one (git blob id {blob_id}, expected {_BLOB_IDS[name]})")

    path = cache_dir / name
    if path.is_file() and _compute_blob_id(path) == _BLOB_IDS[name]:
        return path
    try:
        path.unlink(missing_ok=True)
        pooch.Pooch(cache_dir, base_url, registry={name: None}).fetch(name, downloader=download_and_verify)
    except OSError as error:  # The errors of requests are OSErrors too.
        hint = f"Check the connection, pass a mirror as `base_url`, or put the file at {path}, under `cache_dir`."
        raise OSError(f"Could not download {base_url}{name}: {error}. {hint}") from None
    return path


def _compute_blob_id(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
