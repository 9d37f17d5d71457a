"""Time every public function on one thread, on simulated cohorts, against a lower bound or a comparable function.

python benchmarks/sweep.py [--sizes small large] [--parts python front-ends]

One table is for Python, with the cases of sweep_cases.py. The other compares the R package and the command line with
Python, with those of sweep_front_ends.py. Times are wall seconds: the minimum of up to five calls for a fast workload,
and one call for a slow one. `--sizes tiny` is a smoke test.
"""

import argparse
import sys
import time
import warnings
from contextlib import ExitStack
from inspect import isfunction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import matplotlib.pyplot as plt
import sweep_front_ends
import torch
from front_ends import install_r_package
from measurement import print_header, print_row
from sweep_cases import Case, CaseFactory, MethodTimer, Workload, iter_startup_cases
from threadpoolctl import threadpool_limits

import omicsint as oi

SIZES = {"tiny": (30, 20, 100), "small": (60, 150, 101), "large": (240, 1500, 102)}
"""The number of samples, the number of features in each of two modalities, and the seed."""


class Comparison(NamedTuple):
    """The wall times of a case and of its baseline."""

    title: str
    seconds: float
    baseline_seconds: float


def measure_min_seconds(workload: Workload, make_input: Workload | None = None) -> float:
    """Return the minimum wall time of `workload`. `make_input` creates its argument before each call, untimed."""
    durations: list[float] = []
    # The limit is higher after the first call, which may include imports or garbage collection.
    while len(durations) < 5 and sum(durations) < (0.7 if len(durations) == 1 else 0.1):
        arguments = [make_input()] if make_input else []
        start = time.perf_counter()
        workload(*arguments)
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_case(case: Case, cached_seconds: dict[Workload, float]) -> tuple[float, float | None]:
    """Return the seconds of `case` and of its baseline. `cached_seconds` holds the workloads that cases share."""
    if isinstance(case.baseline, MethodTimer):
        return case.baseline.time_workload(case.workload)
    seconds = measure_min_seconds(case.workload, case.make_input)
    cached_seconds[case.workload] = seconds
    baselines = case.baseline if isinstance(case.baseline, list) else [case.baseline] if case.baseline else []
    for baseline in baselines:
        if baseline not in cached_seconds:
            cached_seconds[baseline] = measure_min_seconds(baseline)
    return seconds, sum(cached_seconds[baseline] for baseline in baselines) or None


def print_python_table(sizes: list[str], directory: Path) -> None:
    """Print the table of the Python functions."""
    public_names = {name for name in oi.__all__ if isfunction(getattr(oi, name))}
    public_names |= {f"{module}.{name}" for module in ("pp", "tl", "pl") for name in getattr(oi, module).__all__}
    cases_by_size = {size: list(CaseFactory(*SIZES[size], directory / size)) for size in sizes}
    print_table(cases_by_size, list(iter_startup_cases()), public_names)


def print_front_end_table(sizes: list[str], directory: Path) -> None:
    """Print the table of the R functions and the commands."""
    rscript = install_r_package(directory)
    cases_by_size = {}
    with ExitStack() as stack:
        for size in sizes:
            sweep_front_ends.write_cohort(*SIZES[size], directory / size)
            session = sweep_front_ends.RSession(rscript, directory / size, stack) if rscript else None
            r_cases = list(sweep_front_ends.iter_r_cases(session, directory / size)) if session else []
            cases_by_size[size] = [*r_cases, *sweep_front_ends.iter_command_cases(directory / size)]
        fixed_cases = list(sweep_front_ends.iter_fixed_cases(session, rscript, directory))
        print_table(cases_by_size, fixed_cases, sweep_front_ends.get_public_names(with_r=bool(rscript)))


def format_number(value: float | None) -> str:
    """Return `value` with two significant digits, in positional notation."""
    return "" if value is None else f"{float(f'{value:.2g}'):.10f}".rstrip("0").rstrip(".")


def print_table(cases_by_size: dict[str, list[Case]], fixed_cases: list[Case], public_names: set[str]) -> None:
    """Print each row as it finishes, then the largest gaps. Exit first if one of `public_names` has no case.

    `fixed_cases` do not depend on the cohort's size, and fill only the first group of columns.
    """
    sizes = list(cases_by_size)
    missing_names = public_names - {case.function_name for case in cases_by_size[sizes[0]] + fixed_cases}
    if missing_names:
        sys.exit(f"The sweep does not time {', '.join(sorted(missing_names))}. Add a case for each.")
    shapes = [f"{SIZES[size][0]} × {2 * SIZES[size][1]:,}" for size in sizes]
    columns = [column for shape in shapes for column in (f"{shape}: s", "Beside it, s", "Ratio")]
    print_header("Work", "Beside", *columns)

    cached_seconds: dict[Workload, float] = {}
    comparisons = []
    for row_cases in [*zip(*cases_by_size.values(), strict=True), *((case,) for case in fixed_cases)]:
        entries = []
        for case, shape in zip(row_cases, shapes, strict=False):
            seconds, baseline_seconds = measure_case(case, cached_seconds)
            ratio = baseline_seconds and seconds / baseline_seconds
            entries += [format_number(value) for value in (seconds, baseline_seconds, ratio)]
            if baseline_seconds:
                title = case.row_title if case in fixed_cases else f"{case.row_title} at {shape}"
                comparisons.append(Comparison(title, seconds, baseline_seconds))
        print_row(row_cases[0].row_title, row_cases[0].baseline_title, *entries, *[""] * (len(columns) - len(entries)))
    print()
    largest_gaps = {
        "seconds": max(comparisons, key=lambda comparison: comparison.seconds - comparison.baseline_seconds),
        "ratio": max(comparisons, key=lambda comparison: comparison.seconds / comparison.baseline_seconds),
    }
    for criterion, (title, seconds, baseline_seconds) in largest_gaps.items():
        durations = f"{format_number(seconds)} s against {format_number(baseline_seconds)} s"
        print(f"Worst gap by {criterion}: {title}, {durations}.")


def warm_up_libraries() -> None:
    """Fit and plot once, so that the measurements exclude lazy imports and initialisation."""
    plt.switch_backend("agg")
    mdata = oi.datasets.simulate_linear(30, n_features=20)
    oi.tl.deep_ida(mdata, epochs=1, cv=2, progress=False)
    oi.pl.loss(mdata).canvas.draw()
    plt.close("all")


def main() -> None:
    table_printers = {"python": print_python_table, "front-ends": print_front_end_table}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=["small", "large"])
    parser.add_argument("--parts", nargs="+", choices=list(table_printers), default=list(table_printers))
    options = parser.parse_args()
    sizes = list(dict.fromkeys(options.sizes))
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        warm_up_libraries()
        for part_name in options.parts:
            with TemporaryDirectory() as directory:
                start = time.perf_counter()
                for size in sizes:
                    Path(directory, size).mkdir()
                table_printers[part_name](sizes, Path(directory))
            print(f"The part {part_name!r} took {time.perf_counter() - start:.0f} s.\n")


if __name__ == "__main__":
    main()
