"""Progress bars."""

import io
import sys

import pytest

from omicsint._runtime import progress


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def capture_progress_bar(monkeypatch):
    def draw_bar(stream, *, enabled=True):
        monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
        monkeypatch.setattr(sys, "stderr", stream)
        assert list(progress.make_progress_bar("Fitting", enabled, range(3))) == [0, 1, 2]
        return stream.getvalue()

    return draw_bar


def test_bar_writes_nothing_to_a_log(capture_progress_bar):
    assert capture_progress_bar(io.StringIO()) == ""


@pytest.mark.parametrize("stream_type", [TerminalStream, NotebookStream])
def test_bar_is_drawn_on_an_interactive_stream_if_enabled(capture_progress_bar, stream_type):
    assert "Fitting" in capture_progress_bar(stream_type())
    assert capture_progress_bar(stream_type(), enabled=False) == ""
