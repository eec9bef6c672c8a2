import io
import sys

import pytest

from feedline.io import progress as module
from feedline.io.progress import progress


@pytest.mark.parametrize(("terminal", "wait", "shown"), [(1, 0, 1), (0, 0, 0), (1, 60, 0)])
def test_progress_shows_only_for_long_work_on_a_terminal(monkeypatch, terminal, wait, shown):
    screen = io.StringIO()
    screen.isatty = lambda: bool(terminal)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(module, "_QUIET_SECONDS", wait)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[red]a\x07", 5000, "records") as outer, progress("inner") as inner:
        outer(1200)
        inner(2_000_000)
    assert sys.stderr is screen
    if shown:
        for text in r"[red]a\x07", "1,200 of 5,000", "2.0 MB":
            assert text in screen.getvalue()
    else:
        assert not screen.getvalue()
