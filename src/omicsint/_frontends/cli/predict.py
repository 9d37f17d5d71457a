"""`omicsint predict`."""

import os
from argparse import Namespace

import omicsint as oi
from omicsint._errors import InputError
from omicsint._frontends.cli.console import Console, SignalHandler
from omicsint._frontends.cli.errors import ExitCode
from omicsint._frontends.cli.inputs import check_input_paths, check_readable, read_cohort
from omicsint._frontends.cli.outputs import check_not_input, check_writable, write_csv
from omicsint._runtime.files import write_atomically
from omicsint.tl._predict import read_new_subjects


def run_command(options: Namespace, console: Console, signals: SignalHandler) -> ExitCode:
    """Apply --model to the data, and write the predictions to --out."""
    output_path = options.out
    check_not_input(output_path, [check_readable(options.model, "--model"), *check_input_paths(options)])
    if output_path.suffix.lower() != ".csv" or output_path.is_dir():
        raise InputError(f"--out is {str(output_path)!r}.", "Name a .csv file.")
    check_writable(output_path.parent, "--out", output_path)
    _check_overwrite(options)

    model = oi.load_model(options.model)
    console.print_progress("Reading the data")
    mdata = read_cohort(options, {mod: schema.features for mod, schema in model.schemas_.items()})
    oi.tl.predict(mdata, model, layer=options.layer, replay=not options.no_replay, coverage=options.coverage)
    table = oi.get.predictions(mdata, "predict").reset_index(names="sample")
    classes = model.classes_.tolist()

    output_path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(output_path) as temporary_path:
        write_csv(table if table["label"].notna().any() else table.drop(columns="label"), temporary_path)
        signals.ignore_signals()
        _check_overwrite(options)
    class_counts = table["pred"].value_counts(sort=False)
    counts_text = ", ".join(f"{name} {count:,}" for name, count in class_counts.items() if name in classes)
    console.print_result(f"Wrote {str(output_path)!r}. Predicted classes: {counts_text}.")
    if table["train"].any():
        message = f"The model was trained on {table['train'].sum():,} of these {len(table):,} samples"
        console.print_problem("note", f"{message}, whose predictions do not measure its performance.")
    groups = getattr(model.input_spec_, "groups", None)
    n_unknown = (table["held_out"] & read_new_subjects(mdata, groups).isna().to_numpy()).sum() if groups else 0
    if n_unknown:
        console.print_problem(
            "note",
            f"The model was trained with the subjects in {groups!r}, which is not given for {n_unknown:,} of the "
            "samples marked held_out. Samples of a training subject bias the performance: give each sample's subject.",
        )
    return ExitCode.OK


def _check_overwrite(options: Namespace) -> None:
    if os.path.lexists(options.out) and not options.overwrite:
        raise InputError(f"--out {str(options.out)!r} exists.", "Choose another name, or add --overwrite.")
