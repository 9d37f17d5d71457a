"""The findings of the checks, and their formatting."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Any

from omicsint._errors import Ref, format_count, format_template

SEVERITIES = ("error", "warning", "note")
"""In order: tools refuse the cohort or give biased results; results may be biased; neither."""
MAX_PRINTED_FINDINGS = 3
"""Of one check's findings with one severity, this many are printed."""


@dataclass(frozen=True)
class Finding:
    """One result of a check. As in `InputError`, `problem` and `hint` are templates that may contain a `Ref`."""

    severity: str
    check: str
    problem: str
    hint: str = ""
    affected: Collection[Any] = ()
    """The names of the samples, features, classes or columns."""
    modality: str = ""
    """Empty unless the finding is about one modality."""

    @property
    def message_template(self) -> str:
        """The problem and the hint."""
        return f"{self.problem} {self.hint}" if self.hint else self.problem

    @property
    def message(self) -> str:
        """The problem and the hint, formatted for Python."""
        return format_template(self.message_template)


def format_findings(heading: str, findings: Sequence[Finding]) -> str:
    """Return the findings as short paragraphs."""
    totals = Counter(finding.severity for finding in findings)
    lines = [f"{heading}: {', '.join(format_count(totals[name], name) for name in totals) or 'nothing found'}."]
    counts = Counter[tuple[str, str]]()
    for finding in findings:
        counts[finding.severity, finding.check] += 1
        if counts[finding.severity, finding.check] <= MAX_PRINTED_FINDINGS:
            wrapper = TextWrapper(110, f"{finding.severity:<9}", " " * 9, break_on_hyphens=False)
            lines.append(wrapper.fill(finding.message))
    omitted_count = len(findings) + 1 - len(lines)
    if omitted_count:
        lines.append(format_template(f"{Ref('get.audit')} has {omitted_count} more of the same kinds."))
    return "\n".join(lines)
