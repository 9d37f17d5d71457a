"""The blocks that sections consist of. They hold plain text: only the template writes markup."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MAX_ROWS = 25


@dataclass
class Text:
    """A paragraph. `style` is a CSS class, "heading", or "sentence" to join consecutive ones into one paragraph."""

    text: str
    style: str = ""


@dataclass
class ItemList:
    """A bulleted list, or a numbered one if `style` is "references"."""

    items: Sequence[str]
    style: str = ""


@dataclass
class Callout:
    """Highlighted statements as (bold prefix, text). `severity` is one of the audit's severities."""

    severity: str
    items: Sequence[tuple[str, str]]


@dataclass
class DefinitionList:
    """Pairs of a term and its definition."""

    items: Sequence[tuple[str, str]]


@dataclass
class Table:
    """Columns by their headings. The first `n_text_columns` are left-aligned, and the others are numeric."""

    caption: str
    columns: Mapping[str, Iterable[Any]]
    n_text_columns: int = 1
    max_rows: int = MAX_ROWS

    def __post_init__(self) -> None:
        rows = list(zip(*self.columns.values(), strict=True))
        self.rows = rows[: self.max_rows]
        if len(rows) > self.max_rows:
            self.caption += f" These are the first {self.max_rows} of {len(rows):,} rows."


@dataclass
class Plot:
    """A deferred figure, which `draw` returns. `alt` describes its content, and `caption` its interpretation."""

    draw: Callable[[], Any]
    alt: str
    caption: str


@dataclass
class Image:
    """A rendered `Plot`, with its size in CSS pixels."""

    data_url: str
    width: int
    height: int
    alt: str
    caption: str


Block = Text | ItemList | Callout | DefinitionList | Table | Plot | Image
Blocks = Iterator[Block]
Fragments = Iterator[tuple[str, Iterable[Block]]]
"""Pairs of a result's key, for messages, and its blocks. An exception in one pair does not affect the others."""
