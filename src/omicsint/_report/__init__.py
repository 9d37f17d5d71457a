"""One self-contained HTML file from the stored results. Each section yields blocks, which `page` renders."""

from omicsint._report.page import report

__all__ = ["report"]
