"""What the name of a class means: which of two is the disease or event, and which names are only placeholders."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from omicsint._errors import format_names, warn

_REFERENCE_PATTERN = re.compile(
    r"controls?|ctrl|ctr?l|ctr|con|healthy?|normals?|hc|hd|hv|nc|cn|benign|wt|wild|wildtype|placebo|vehicle|dmso|sham|"
    r"mock|alive|living|survivors?|survived|censored|baseline|reference|adjacent|nat"
)
"""Words for the group against which any other is compared."""
_LOW_PATTERN = re.compile(r"negative|neg|false|absent|none|n|low|lower|mild|early|good|stable|mss|naive|remission|pre")
"""Words for the lesser of two states, which is still positive beside a reference group."""
_EVENT_PATTERN = re.compile(
    r"cases?|patients?|diseased?|tumou?rs?|cancer|malignant|positive|pos|true|yes|present|high|higher|severe|late|"
    r"advanced|poor|dead|deceased|death|died|event|relapsed?|recurrence|recurrent|progression|progressors?|"
    r"metastasis|metastatic|responders?|response|pcr|infected|affected|treated|mutant|mutated|mut"
)
_NEGATIONS = {"no", "non", "not", "never", "without", "free"}

_PLACEHOLDER_PATTERN = re.compile(
    r"(not|un)(available|applicable|evaluated|evaluable|reported|assessed|determined|done|tested|performed|collected|"
    r"recorded|provided|specified|known|labell?ed)|no(data|information)|missing(data|value)?|unk|nan|pending|tbd|"
    r"discrepancy|cannotbe(assessed|determined)|notallowedtocollect|prefernotto(say|answer)"
)
"""Matches a name in lower case, without spaces or punctuation."""
_SYMBOL_PATTERN = re.compile(r"[\s'\"`.?_*/\-–—\[\]]*|n[./][ad]\.?|<na>|#(n/a|value!|ref!|div/0!|name\?|num!|null!)")
_SENTINEL_PATTERN = re.compile(r"-9|-?(99+|888+|777+)")
SENTINEL_RATIO = 5
"""A number such as 99 is a placeholder only if it exceeds the magnitude of every other class by this factor."""
AMBIGUOUS_PLACEHOLDERS = ("na", "null")
"""In lower case, the names that may mean a missing label, or North America and a deleted gene."""
RENAME_HINT = "If it is a class, rename it."


def infer_positive_class(categories: Sequence[Any]) -> Any:
    """Return the disease or event of two classes, or else the last. Return None for any other number of classes."""
    if len(categories) != 2:
        return None
    return categories[0] if _compare_classes(*categories) > 0 else categories[1]


def _compare_classes(first: Any, second: Any) -> int:
    """Return a positive number if the name of `first` is nearer to a disease or event, and 0 for a tie."""
    left = _split_words(str(first))
    right = _split_words(str(second))
    difference = _score_words(left, right) - _score_words(right, left)
    return difference or _score_words(left - right, right) - _score_words(right - left, left)


def _split_words(name: str) -> set[str]:
    """Return the words in lower case. A final sign, as in "ER+", is a word too."""
    name = re.sub(r"\+(ve)?\s*$", " positive", name)
    name = re.sub(r"[-−](ve)?\s*$", " negative", name)
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()))


def _score_words(words: set[str], other_words: set[str]) -> int:
    """Return -2 for a reference group, -1 for an absent or lesser state, 1 for an event, and otherwise 0."""
    is_negated = not _NEGATIONS.isdisjoint(words)
    stems = set()
    for word in words - _NEGATIONS:
        prefixes = [prefix for prefix in ("non", "un", "ab", "in", "a", "n") if word.startswith(prefix)]
        matches = [word[len(prefix) :] for prefix in prefixes if prefix == "non" or word[len(prefix) :] in other_words]
        is_negated = is_negated or bool(matches)
        stems.add(matches[0] if matches else word)
    if any(map(_REFERENCE_PATTERN.fullmatch, stems)):
        # In "non-diabetic control", the negation applies to the other word.
        return 1 if is_negated and len(stems) == 1 else -2
    if any(map(_LOW_PATTERN.fullmatch, stems)):
        return 1 if is_negated else -1
    return -1 if is_negated else int(any(map(_EVENT_PATTERN.fullmatch, stems)))


def describe_positive_class(positive: Any) -> list[str]:
    """Return the sentence that names the positive class, if there is one."""
    return [] if positive is None else [f"The positive class is {str(positive)!r}."]


def find_placeholders(names: Sequence[Any]) -> list[Any]:
    """Return those of a label's distinct values that stand for a missing label.

    The other classes decide the doubtful cases: "-" beside "+", "Unknown" beside "Known" and 99 beside 98 are classes,
    and so is "NA" unless the others are numbers, or a pair such as "case" and "control".
    """
    texts = [str(name).strip().casefold() for name in names]
    keys = ["".join(filter(str.isalnum, text)) for text in texts]
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").astype(float)
    is_sentinel = numbers.map(lambda number: bool(_SENTINEL_PATTERN.fullmatch(f"{number:.15g}"))).astype(bool)
    ordinary = numbers[~is_sentinel].dropna()
    is_negative_code = (numbers < 0) & (ordinary >= 0).all()
    is_placeholder = is_sentinel & (is_negative_code | (numbers.abs() > SENTINEL_RATIO * max([0, *ordinary.abs()])))
    has_signs = any(set(text) == {"+"} for text in texts)
    for index, (text, key) in enumerate(zip(texts, keys, strict=True)):
        is_symbol = _SYMBOL_PATTERN.fullmatch(text) and not (has_signs and set(text) == {"-"})
        is_phrase = _PLACEHOLDER_PATTERN.fullmatch(key) and _strip_negation(key) not in set(keys) - {key}
        if is_symbol or is_phrase:
            is_placeholder[index] = True
    is_ambiguous = pd.Series([text in AMBIGUOUS_PLACEHOLDERS for text in texts], dtype=bool)
    others = numbers[~is_placeholder & ~is_ambiguous]
    is_opposition = len(others) == 2 and _compare_classes(*(names[index] for index in others.index))
    if is_opposition or (len(others) > 1 and others.notna().all()):
        is_placeholder |= pd.Series([text == "na" for text in texts], dtype=bool)
    return [name for name, flag in zip(names, is_placeholder, strict=True) if flag]


def _strip_negation(key: str) -> str:
    return key.removeprefix("not") if key.startswith("not") else key.removeprefix("un")


def mask_placeholders(labels: pd.Series, classes: Collection[Any] = ()) -> pd.Series:
    """Return `labels` with their placeholders missing, except those that are known to be `classes`."""
    names = labels.dropna().unique().tolist()
    placeholders = [name for name in find_placeholders(names) if name not in classes]
    if not placeholders:
        return labels
    if isinstance(labels.dtype, pd.CategoricalDtype):
        return labels.cat.remove_categories(placeholders)
    return (labels.convert_dtypes() if labels.dtype.kind in "iu" else labels).mask(labels.isin(placeholders))


def list_masked_labels(labels: pd.Series, masked: pd.Series) -> list[Any]:
    """Return the distinct `labels` that are missing in `masked`."""
    return labels[masked.isna().to_numpy()].dropna().unique().tolist()


def describe_placeholders(placeholders: Collection[Any]) -> list[str]:
    """Return the sentence that names the labels that were taken as missing, if there are any."""
    return [f"The label {format_names(placeholders, 10)} counts as missing, not as a class."] * bool(len(placeholders))


def warn_of_placeholders(placeholders: Collection[Any], hint: str = RENAME_HINT) -> None:
    """Warn that labels were taken as missing, if there are any."""
    for problem in describe_placeholders(placeholders):
        warn(f"{problem} {hint}")
