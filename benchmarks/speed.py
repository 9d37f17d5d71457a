"""Time the default fits on cohorts of several shapes.

python benchmarks/speed.py [--data DIRECTORY] [--large]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from cohorts import read_mudata
from measurement import get_peak_rss_bytes, time_call
from mudata import MuData

import omicsint as oi


def time_default_fits(title: str, mdata: MuData, n_repeats: int = 1, **settings: object) -> None:
    for tool in oi.tl.deep_ida, oi.tl.mkl, oi.tl.deep_mkl:
        if mdata.n_obs <= 5000 or tool is oi.tl.deep_ida:
            time_fit(f"{title}, {tool.__name__}", tool, mdata, n_repeats, **settings)


def time_fit(title: str, tool: Callable[..., object], mdata: MuData, n_repeats: int, **settings: object) -> None:
    """Print the median times of a fit and of a one-sample prediction, and the peak memory of this process."""
    fit_model = partial(tool, mdata, key_added="fit", progress=False, **settings)
    wall_seconds, cpu_seconds = np.median([time_call(fit_model) for _ in range(n_repeats)], axis=0)
    model = oi.get.model(mdata)
    predict_sample = partial(oi.tl.predict, mdata[mdata.obs_names[:1]].copy(), model)
    predict_seconds = np.median([time_call(predict_sample).wall_seconds for _ in range(5)])
    print(
        f"{title}: fit {wall_seconds:.1f} s, {cpu_seconds:.1f} CPU s; one new sample {1000 * predict_seconds:.0f} ms; "
        f"peak so far {get_peak_rss_bytes() / 2**30:.1f} GiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory with the cohorts rosmap and covid")
    parser.add_argument("--large", action="store_true", help="also time a wide and a tall simulation")
    options = parser.parse_args()
    time_default_fits("ACC", oi.datasets.acc(), n_repeats=3)
    if options.data:
        rosmap = read_mudata(options.data, "rosmap", "diagnosis")
        time_default_fits("ROSMAP", rosmap, n_repeats=5, mask_obs=rosmap.obs["split"] == "train")
        time_fit(
            "ROSMAP, the MKL paper's grid",
            oi.tl.mkl,
            rosmap,
            n_repeats=3,
            mask_obs=rosmap.obs["split_0"] == "train",
            kernels=oi.kernels.RBF(gamma=(1e-5, 5e-5, 5e-4, 1e-3, 5e-3)),
            C=(1, 5, 10, 15, 20, 25),
            method="average",
            search="grid",
            normalize=None,
            standardize="standard",
        )
        time_default_fits("COVID-19", read_mudata(options.data, "covid", "group"), n_repeats=3)
    if options.large:
        time_default_fits("20,000 × (1,000 + 1,000)", oi.datasets.simulate_linear(20_000))
        time_default_fits("1,000 × (100,000 + 100,000)", oi.datasets.simulate_linear(1000, n_features=100_000))


if __name__ == "__main__":
    main()
