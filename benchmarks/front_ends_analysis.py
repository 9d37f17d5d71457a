"""The analysis of front_ends.py, through Python.

python front_ends_analysis.py DATA_DIRECTORY OUTPUT_DIRECTORY N_FOLDS N_BOOTSTRAPS METHOD...
"""

import sys
from pathlib import Path

from mudata import MuData

import omicsint as oi


def read_cohort(data_directory: Path) -> MuData:
    paths = {mod: data_directory / f"{mod}.csv" for mod in ("mod1", "mod2")}
    return oi.read_tables(paths, samples=data_directory / "samples.csv", label="label")


def run_analysis(mdata: MuData, output_directory: Path, *, n_folds: int, n_bootstraps: int, methods: list[str]) -> None:
    oi.tl.audit(mdata, verbose=False)
    oi.tl.fit(mdata, model=methods[0], progress=False)
    oi.tl.evaluate(mdata, methods=methods, cv=n_folds, n_repeats=1, n_jobs=1, progress=False, verbose=False)
    oi.tl.rank_features(mdata, model=methods[0], n_bootstraps=n_bootstraps, n_jobs=1, progress=False)
    output_directory.mkdir(exist_ok=True)
    oi.report(mdata, output_directory / "report.html", overwrite=True)
    oi.get.scores(mdata).to_csv(output_directory / "scores.csv")


def main() -> None:
    data_directory, output_directory, n_folds, n_bootstraps, *methods = sys.argv[1:]
    mdata = read_cohort(Path(data_directory))
    run_analysis(mdata, Path(output_directory), n_folds=int(n_folds), n_bootstraps=int(n_bootstraps), methods=methods)


if __name__ == "__main__":
    main()
