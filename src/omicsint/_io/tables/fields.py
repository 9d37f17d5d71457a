"""The syntax of a table's fields: headings, numbers, decimal marks and thousands separators."""

import re
import unicodedata
from collections.abc import Callable

from omicsint._io.tables.options import TableFile

_SAMPLE = r"sample|specimen"
_SUBJECT = r"patient|subject|participant|donor|individual|animal|mouse|cell|barcode"
_FEATURE = (
    r"feature|gene|transcript|protein|peptide|metabolite|compound|lipid|analyte|probe|probeset|cpg|mirna|otu|asv|"
    r"taxon|ensembl([ _.]?gene)?|entrez([ _.]?gene)?|uniprot|hugo|hgnc|symbol|id_ref"
)
_HEADING = r"(?i)#? ?({})[ _.-]?(id|name|symbol)?s?"
SAMPLE_HEADING = re.compile(_HEADING.format(_SAMPLE))
FEATURE_HEADING = re.compile(_HEADING.format(_FEATURE))
SUBJECT_HEADING = re.compile(_HEADING.format(f"{_SAMPLE}|{_SUBJECT}"))  # A sample heading matches too.
NAME_HEADING = re.compile(_HEADING.format(f"{_SAMPLE}|{_SUBJECT}|{_FEATURE}|"))
"""Any heading of a column of names, including the empty string."""

_ZERO_WIDTH = re.compile("[\0\u200b\ufeff]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LOCALE_NUMBER = re.compile(r"[+−-]?[.,]?\d+([.,'’ \xa0\u202f]\d+)*\.?([eE][+−-]?\d+)?")
_GROUP_SEPARATORS = "'’ \xa0\u202f"
_SIGN = r"\s*[+−-]?"
_DECIMAL = _SIGN + r"(?=\d*{0}\d)\d*{0}\d+([eE][+−-]?\d+)?\s*"
# Excludes the one form that is a number with either meaning of its mark: 1,234.
_NOT_THOUSANDS = rf"(?!{_SIGN}[1-9]\d{{{{0,2}}}}{{0}}\d{{{{3}}}}\s*$)"
_NUMBER_FORMS = {
    "comma": (",", re.compile(_DECIMAL.format(","))),
    "point": (".", re.compile(_DECIMAL.format(r"\."))),
    "decimal comma": (",", re.compile((_NOT_THOUSANDS + _DECIMAL).format(","))),
    "decimal point": (".", re.compile((_NOT_THOUSANDS + _DECIMAL).format(r"\."))),
    "integer": ("", re.compile(_SIGN + r"\d+\s*")),
}
_GROUPED_NUMBER = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([,{_GROUP_SEPARATORS}])\d{{3}}(\1\d{{3}})*(\.\d*)?\s*")
_UNGROUP = str.maketrans("", "", "," + _GROUP_SEPARATORS)
SWAP_MARKS = str.maketrans(".,", ",.")


def normalize_text(text: str) -> str:
    """Remove surrounding whitespace and zero-width characters, and apply Unicode NFC normalisation."""
    if text.isascii() and "\0" not in text:
        return text.strip()
    return unicodedata.normalize("NFC", _ZERO_WIDTH.sub("", text).strip())


def is_number(text: str) -> bool:
    """Return whether `text` is a number in fixed-point or scientific notation."""
    return _NUMBER.fullmatch(text) is not None


def is_locale_number(text: str) -> bool:
    """Return whether `text` is a number with any decimal mark and thousands separator."""
    return _LOCALE_NUMBER.fullmatch(text) is not None


class NumberNormalizer:
    """Rewrites a file's numbers with a decimal point, and records the first example of each number form.

    Thousands separators are accepted only if the option `decimal` is set, because a spreadsheet that expects the
    other mark turns 1.234567 into 1.234.567.
    """

    def __init__(self, file: TableFile, sep: str) -> None:
        self._file = file
        self._sep = sep
        self._examples: dict[str, str] = {}
        self.hint = (
            f"Name the decimal mark, with {file.format_option(decimal='.')} or {file.format_option(decimal=',')}; the "
            "other mark is then read as a thousands separator."
        )

    def normalize_fields(self, fields: list[str], format_location: Callable[[int], str]) -> list[str]:
        """Return `fields` with each number in Python's notation. `format_location` takes an index into `fields`."""
        text = "".join(fields)
        decimal = self._file.options.decimal
        if decimal is None:
            self._record_examples(fields, text, format_location)
        if "−" in text:
            fields = [field.replace("−", "-") for field in fields]
        if decimal is None:
            return [field.replace(",", ".") for field in fields] if "comma" in self._examples else fields
        if decimal == ",":
            fields = [field.translate(SWAP_MARKS) for field in fields]
        if any(mark in text for mark in ("." if decimal == "," else ",") + _GROUP_SEPARATORS):
            fields = [field.translate(_UNGROUP) if _GROUPED_NUMBER.fullmatch(field) else field for field in fields]
        return fields

    def check_unambiguous(self) -> None:
        """Reject a file whose numbers have two interpretations. Call it after all fields have been normalised."""
        examples = self._examples
        if "comma" in examples and "point" in examples:
            reason = f"it has a comma in {examples['comma']}, and a point in {examples['point']}"
        elif "comma" in examples and (self._sep == "," or "decimal comma" not in examples):
            reason = f"the comma in {examples['comma']} may be a decimal mark or a separator"
        elif "point" in examples and "decimal point" not in examples and (self._sep == ";" or "integer" in examples):
            reason = f"the point in {examples['point']} may be a decimal mark or a thousands separator"
        else:
            return
        raise self._file.make_error(f"the numbers are ambiguous, since {reason}.", self.hint)

    def _record_examples(self, fields: list[str], text: str, format_location: Callable[[int], str]) -> None:
        for form, (mark, pattern) in _NUMBER_FORMS.items():
            # Programs that separate fields by commas write a decimal point.
            is_point_known = self._sep == "," or "decimal point" in self._examples
            if (is_point_known and form in ("decimal point", "integer")) or form in self._examples or mark not in text:
                continue
            field = next(filter(pattern.fullmatch, fields), None)
            if field:
                self._examples[form] = f"{field.strip()!r} ({format_location(fields.index(field))})"
