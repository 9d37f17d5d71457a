"""CPU time of a fit with `preset="paper"`, as a multiple of that of its matrix products alone, on one thread.

OMP_NUM_THREADS=1 python benchmarks/paper_speed.py [--repeats N] [--samples N] [--features N]
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from measurement import time_call

import omicsint as oi


def make_matmul_workload(n_samples: int, layer_sizes: list[int], n_steps: int, *, onednn: bool) -> Callable[[], None]:
    """Return a function that computes only the matrix products of training: forward, weight and input gradients."""
    shapes = []
    for n_inputs, n_outputs in pairwise(layer_sizes):
        shapes += [(n_samples, n_inputs, n_outputs), (n_outputs, n_samples, n_inputs), (n_samples, n_outputs, n_inputs)]
    del shapes[2]  # The first layer needs no input gradient.
    operands = [
        (torch.randn(n_rows, n_inner), torch.randn(n_columns, n_inner)) for n_rows, n_inner, n_columns in shapes
    ]
    if onednn:
        operands = [(left.to_mkldnn(), right) for left, right in operands]

    def multiply_operands() -> None:
        for left, right in operands * n_steps:
            torch.nn.functional.linear(left, right)

    return multiply_operands


def time_paper_fit(n_samples: int, n_features: int, n_repeats: int) -> None:
    """Print median CPU seconds after one warm-up. The fit and the products alternate, so they share any load."""
    mdata = oi.datasets.simulate_linear(n_samples, n_features=n_features)
    layer_sizes = [n_features, 512, 256, 64, 10]
    make_workload = partial(make_matmul_workload, mdata.n_obs, layer_sizes, n_steps=mdata.n_mod * 50)
    lower_bounds = {"torch's products": make_workload(onednn=False)}
    if torch.backends.mkldnn.is_available():
        lower_bounds["oneDNN's products"] = make_workload(onednn=True)
    fit_model = partial(oi.tl.deep_ida, mdata, preset="paper", device="cpu", progress=False)
    workloads: list[Callable[[], object]] = [fit_model, *lower_bounds.values()]
    durations = [[time_call(workload).cpu_seconds for workload in workloads] for _ in range(1 + n_repeats)]
    fit_seconds, *matmul_seconds = np.median(durations[1:], axis=0)
    ratios = [
        f"{fit_seconds / seconds:.2f} × {name} ({seconds:.2f} s)"
        for name, seconds in zip(lower_bounds, matmul_seconds, strict=True)
    ]
    print(f"Paper preset, {torch.get_num_threads()} thread(s): {fit_seconds:.2f} CPU s = {' = '.join(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--samples", type=int, default=540)
    parser.add_argument("--features", type=int, default=1000, help="in each of two modalities")
    options = parser.parse_args()
    time_paper_fit(options.samples, options.features, options.repeats)


if __name__ == "__main__":
    main()
