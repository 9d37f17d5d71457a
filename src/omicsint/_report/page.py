"""The assembly of the sections into a page, in which an exception affects only the result or figure that raised it."""

import os
from datetime import date
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from mudata import MuData

from omicsint._errors import InputError, InputTypeError, Ref, format_template, get_template, join_names, warn
from omicsint._io.mudata.extract import check_container
from omicsint._io.serialization import make_version_error
from omicsint._report import biomarkers, cohort, conclusion, formatting, methods, performance, structure
from omicsint._report.blocks import Block, Fragments, Image, Plot, Text
from omicsint._report.results import ReportResults
from omicsint._runtime.files import write_atomically

SECTIONS = {
    "Conclusion": conclusion.build_conclusion,
    "The cohort": cohort.build_cohort,
    "Held-out performance": performance.build_performance,
    "The gain from each modality": performance.build_modality_gains,
    "Biomarkers": biomarkers.build_biomarkers,
    "Embeddings": structure.build_embeddings,
    "Kernel weights": structure.build_kernel_weights,
    "Methods": methods.build_methods,
    "Parameters and versions": methods.build_parameters,
}


class _ReportExistsError(InputError, FileExistsError):
    """`path` exists, and `overwrite` is not set."""


def report(mdata: MuData, path: str | os.PathLike[str], *, overwrite: bool = False, title: str | None = None) -> None:
    """Write all stored results as one HTML file, which needs neither a network nor JavaScript.

    It fits nothing, and does not modify `mdata`. docs/report.md lists the sections.

    Parameters
    ----------
    mdata
        A cohort with any results, or none.
    path
        The file to write, in an existing directory.
    overwrite
        Replace an existing file. It stays intact if writing fails.
    title
        The heading; by default it names the label.

    Raises
    ------
    FileExistsError
        If the file exists, unless `overwrite` is set.

    Warns
    -----
    UserWarning
        After the file is written, for each figure or result that was omitted. The report contains the same message.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.evaluate(mdata, mods="rna", methods="ridge", cv=3, n_repeats=1, verbose=False)
    >>> oi.report(mdata, "report.html", overwrite=True)
    """
    if not isinstance(mdata, MuData):
        check_container(mdata)
    if not isinstance(path, str | os.PathLike):
        hint = "Give the name of a file, such as 'report.html'."
        raise InputTypeError(f"`path` is a {type(path).__name__}.", hint, parameter="path", value=path)
    if not isinstance(title, str | None):
        hint = f"Give a string, or {Ref('None')}."
        raise InputTypeError(f"`title` is a {type(title).__name__}.", hint, parameter="title", value=title)
    path = Path(path).expanduser()
    if path.is_file() and not overwrite:
        hint = f"Choose another, or set {Ref('overwrite', True)}."
        raise _ReportExistsError.from_value("path", str(path), hint, detail="which exists")
    failures: list[str] = []
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(_render_page(ReportResults(mdata), title, failures), encoding="utf-8")
    for failure in dict.fromkeys(failures):
        warn(f"The report is incomplete. {failure}")


def _render_page(results: ReportResults, title: str | None, failures: list[str]) -> str:
    """Return the HTML, and append to `failures` the message template for each omitted result or figure."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    for key, entry in results.newer_entries.items():
        failures.append(make_version_error(f"The result “{key}” is left out. It", entry["format"]).template)
    notices: list[Block] = [Text(format_template(failure), "fault") for failure in failures]
    sections = {heading: _collect_blocks(build(results), failures) for heading, build in SECTIONS.items()}
    sections["Conclusion"] = notices + sections["Conclusion"]
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in formatting.escape_message, formatting.escape_text, formatting.replace_unprintable:
        environment.filters[function.__name__] = function
    default_title = f"Multi-omics report: {join_names(results.labels, 3)}" if results.labels else "Multi-omics report"
    return environment.get_template("report.html").render(
        title=title or default_title,
        byline=f"{cohort.format_size(results.mdata)} · {date.today().isoformat()} · omicsint {version('omicsint')}",
        sections=[(heading, groupby(blocks, _get_container)) for heading, blocks in sections.items() if blocks],
    )


def _collect_blocks(fragments: Fragments, failures: list[str]) -> list[Block]:
    """Collect the blocks and render the plots. Each exception becomes a message, in the blocks and in `failures`."""
    blocks: list[Block] = []

    def record_failure(message: str, error: Exception) -> None:
        failures.append(f"{message} ({type(error).__name__}: {get_template(error)})")
        blocks.append(Text(format_template(failures[-1]), "fault"))

    for key, fragment in fragments:
        try:
            for block in fragment:
                try:
                    blocks.append(formatting.render_plot(block) if isinstance(block, Plot) else block)
                except Exception as error:
                    record_failure(f"A figure of “{key}” could not be drawn.", error)
        except Exception as error:
            record_failure(f"Part of “{key}” could not be read. It may have been changed since it was computed.", error)
    return blocks


def _get_container(block: Block) -> str:
    """Return the element that consecutive blocks share: "paragraph" for sentences, "gallery" for images, else ""."""
    if isinstance(block, Text) and block.style == "sentence":
        return "paragraph"
    return "gallery" if isinstance(block, Image) else ""
