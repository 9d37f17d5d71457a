"""The commands, their flags and their help."""

import argparse
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from omicsint._frontends.cli.console import Console
from omicsint._frontends.cli.errors import ExitCode

EXIT_CODES_HELP = """\
exit codes:
  0    success
  1    a bug in omicsint, with a traceback
  2    a mistake in the command or the data
  3    the audit found errors, so nothing was fitted
  4    a stage could not run, and the other results were written
  5    the machine lacks something: disk space, memory, R or a GPU
  130  Ctrl-C; 143 for SIGTERM"""
RUN_HELP = """\
Audit a cohort, fit a model, cross-validate it beside other methods, and rank
the features. Writes report.html, CSV tables, model.omicsint and results.h5mu.

examples:
  omicsint run --modality rna=rna.csv --modality protein=protein.xlsx \\
      --samples samples.csv --label diagnosis --out results
  omicsint run cohort.h5mu --label diagnosis --groups patient --out results"""
PREDICT_HELP = """\
Predict new samples. Features and covariates are matched by name, and any
modality may be absent. Writes one row a sample: the class, the probabilities,
the prediction set, an outlier flag, and whether the model was trained on it.

example:
  omicsint predict --model results/model.omicsint --modality rna=new.csv \\
      --out predictions.csv"""
DEMO_HELP = """\
Run the whole analysis on the bundled TCGA adrenocortical carcinoma cohort:
92 patients in five modalities. It needs no network, and about a minute."""
DOCTOR_HELP = """\
Check torch, the GPU, R, rpy2, RMKL and mixKernel, and say what to do about each
that is missing. Only torch is needed. Nothing is installed."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter_class = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter_class, allow_abbrev=False, epilog=EXIT_CODES_HELP, **settings)

    def error(self, message: str) -> NoReturn:
        Console(quiet=True).print_problem("error", f"{message}. See `{self.prog} --help`.")
        self.exit(ExitCode.INPUT_ERROR)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the options. `module` names the module whose `run_command` implements the command."""
    parser, command_parsers = build_parsers()
    options, unknown = parser.parse_known_args(argv)
    if unknown:
        command_parsers[options.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def build_parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """Return the program's parser, and that of each command."""
    parser = _Parser(prog="omicsint", description="Supervised multi-omics integration.")
    parser.add_argument("--version", action="version", version=f"omicsint {version('omicsint')}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, description: str, usage: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=description, usage=f"%(prog)s {usage}")
        command.set_defaults(module=name, quiet=False)
        return command

    data_usage = "(H5MU | --modality NAME=FILE ...)"
    usage = f"{data_usage} --out DIRECTORY [options]"
    run = add_command("run", "analyse a cohort, and write a report", RUN_HELP, usage)
    _add_data_flags(run)
    _add_run_flags(run, required=True, help="the directory for the results; created if need be")

    usage = f"--model FILE {data_usage} --out FILE [options]"
    predict = add_command("predict", "apply a saved model to new samples", PREDICT_HELP, usage)
    _add_data_flags(predict)
    _add_prediction_flags(predict)
    predict.set_defaults(label=None, groups=None)

    demo = add_command("demo", "analyse the bundled cohort", DEMO_HELP, "[options]")
    _add_run_flags(demo, default=Path("demo-output"), help="the directory for the results (default: %(default)s)")
    demo.set_defaults(module="run", repeats=1, bootstraps=20, title="TCGA adrenocortical carcinoma")

    doctor = add_command("doctor", "check torch, the GPU and R", DOCTOR_HELP, "[--require NAME ...]")
    names = ["gpu", "r", "rpy2", "rmkl", "mixkernel"]
    help_text = f"exit with 5 unless these work too: {', '.join(names)}"
    _add_list_flag(doctor, "--require", "NAME", help_text, choices=names, type=str.lower)
    return parser, commands.choices


def _add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    add = group.add_argument
    add("h5mu", nargs="?", type=_parse_path, metavar="H5MU", help="a MuData file, instead of tables")
    _add_pair_flag(group, "--modality", "NAME=FILE", "a CSV, TSV or xlsx table of measurements; once for each modality")
    help_text = "a table of labels and covariates, with the sample names first"
    add("--samples", type=_parse_path, metavar="FILE", help=help_text)
    help_text = (
        "how to read the table of a modality, or 'samples', if that cannot be inferred from the file; repeatable. The "
        "settings: samples_in, header_line, name_column, skip_columns, sheet, sep, encoding, decimal, missing, "
        "repeated_features, match_labels"
    )
    _add_pair_flag(group, "--read", "NAME:SETTING=VALUE", help_text, allow_empty=True)
    help_text = "keep apart, or join, sample names that files spell differently, such as A-1 and A.1 (default: stop)"
    add("--match-samples", choices=["exact", "loose"], help=help_text)


def _add_run_flags(parser: argparse.ArgumentParser, **out_settings: Any) -> None:
    group = parser.add_argument_group("study")
    add = group.add_argument
    add("--label", metavar="COLUMN", help="the classes to predict; an H5MU may have recorded it")
    add("--positive", metavar="CLASS", help="the positive one of two classes (default: the disease, else the last)")
    help_text = "each sample's subject, whose samples stay together in every split (default: detected)"
    add("--groups", metavar="COLUMN", help=help_text)
    help_text = "treat all samples as independent, and look for no subject column or replicates"
    add("--no-groups", dest="groups", action="store_const", const=False, help=help_text)
    _add_list_flag(group, "--covariates", "COLUMN", "further predictors, such as age")
    _add_list_flag(group, "--batch", "COLUMN", "technical columns, such as a plate, to audit against the label")
    _add_pair_flag(group, "--exclude", "COLUMN=VALUE", "predict these samples, but do not train on them; repeatable")
    _add_list_flag(group, "--mods", "NAME", "use only these modalities")
    add("--layer", metavar="NAME", help="use this layer of an H5MU instead of X")
    help_text = "keep these modalities' depth or loading (default: remove it from wide counts and intensities)"
    _add_list_flag(group, "--no-normalize", "NAME", help_text)
    _add_list_flag(group, "--clr", "NAME", "take the centred log-ratio of these modalities, as for compositions")
    _add_list_flag(group, "--log", "NAME", "take log(x + 1) of these modalities")
    _add_list_flag(group, "--accept", "CHECK", "continue despite the audit's errors of these kinds")
    _add_analysis_flags(parser)
    help_text = "replace the results of an earlier run, and nothing else"
    group = _add_output_flags(parser, help_text, metavar="DIRECTORY", **out_settings)
    group.add_argument("--title", metavar="TEXT", help="the report's title")


def _add_analysis_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("analysis")
    add = group.add_argument

    def add_integer(flag: str, low: int, default: int | None, help_text: str, high: int = 2**32 - 1) -> None:
        add(flag, type=partial(_parse_integer, low=low, high=high), default=default, metavar="N", help=help_text)

    help_text = (
        "the model to save: deep_ida (default), auto, mkl, elastic_net, or any other method. "
        "It is always cross-validated, and never chosen by its score"
    )
    add("--model", default="deep_ida", metavar="METHOD", help=help_text)
    help_text = "the methods to compare it with: those above, ridge, svm, random_forest, mogonet and more"
    _add_list_flag(group, "--methods", "METHOD", f"{help_text} (default: deep_ida mkl elastic_net)")
    add("--rank-model", metavar="METHOD", help="the method that ranks the features (default: that of --model)")
    add_integer("--folds", 2, 5, "folds of the cross-validation (default: %(default)s)")
    add_integer("--repeats", 1, None, "repeats of it (default: from 5 for a small cohort to 1; 1 in the demo)")
    add("--metric", choices=["balanced_accuracy", "auc"], default="balanced_accuracy", help="the conclusion's metric")
    add_integer("--permutations", 0, 0, "label permutations for a p-value; each costs one repeat (default: none)")
    add_integer("--bootstraps", 0, 50, "replicates of the ranking, or 0 to skip it (default: %(default)s)", 10_000)
    add("--panel", action="store_true", help="also find the smallest set of features that does as well as all")
    add("--gene-sets", type=_parse_path, metavar="GMT", help="also test the top features for enrichment in these sets")
    add_integer("--seed", 0, 0, "the seed of all random numbers (default: %(default)s)")
    add_integer("--jobs", 1, None, "processes (default: one a core, or fewer if the work is short or memory scarce)")
    add("--checkpoint", type=_parse_path, metavar="DIRECTORY", help="keep finished fits here, to resume a stopped run")


def _add_prediction_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("prediction").add_argument
    help_text = "the model.omicsint of a run, or from Python or R"
    add("--model", type=_parse_path, required=True, metavar="FILE", help=help_text)
    help_text = "how often a prediction set is to hold the true class (default: %(default)s)"
    add("--coverage", type=float, default=0.9, metavar="SHARE", help=help_text)
    add("--layer", metavar="NAME", help="use this layer of an H5MU (default: as in training)")
    add("--no-replay", action="store_true", help="do not repeat --clr and the like: the data are transformed already")
    _add_output_flags(parser, "replace an existing file", required=True, metavar="FILE", help="the CSV file to write")


def _add_output_flags(parser: argparse.ArgumentParser, overwrite_help: str, **out_settings: Any) -> Any:
    group = parser.add_argument_group("output")
    group.add_argument("--out", type=_parse_path, **out_settings)
    group.add_argument("--overwrite", action="store_true", help=overwrite_help)
    group.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    return group


def _add_list_flag(group: Any, flag: str, metavar: str, help_text: str, **settings: Any) -> None:
    group.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=help_text, **settings)


def _add_pair_flag(group: Any, flag: str, metavar: str, help_text: str, *, allow_empty: bool = False) -> None:
    def parse_pair(text: str) -> tuple[str, str]:
        name, separator, value = text.partition("=")
        if not (name and separator and (value or allow_empty)):
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {metavar}")
        return name, value

    group.add_argument(flag, type=parse_pair, action="append", default=[], metavar=metavar, help=help_text)


def _parse_integer(text: str, *, low: int, high: int) -> int:
    if not text.isdecimal() or int(text) < low:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least {low}")
    if int(text) > high:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {high:,}")
    return int(text)


def _parse_path(text: str) -> Path:
    if not text:  # An unset shell variable gives this, and Path("") is the working directory.
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)
