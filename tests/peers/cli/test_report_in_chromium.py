"""The report as a browser draws it. Only local files are opened, and no name resolves."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from support.command import detection_row, examples_file, feedline
from support.images import saved

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

GREEN = (0, 128, 0)


def browse(page, *options):
    """The document once loaded, the console's messages, and a screenshot."""
    shot = page.with_suffix(".png")
    done = subprocess.run(
        [
            CHROMIUM,
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-first-run",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={page.parent / 'profile'}",
            "--enable-logging=stderr",
            "--window-size=1000,800",
            f"--screenshot={shot}",
            "--dump-dom",
            *options,
            page.as_uri(),
        ],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    messages = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    with Image.open(shot) as image:
        return done.stdout, messages, np.asarray(image.convert("RGB")).astype(int)


def viewed(tmp_path, rows):
    feedline("view", examples_file(tmp_path / "a", rows), "-o", tmp_path / "report.html")
    return tmp_path / "report.html"


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([[columns.min(), rows.min()], [columns.max(), rows.max()]])


@pytest.mark.parametrize(("size", "scheme"), [((300, 100), "light"), ((100, 200), "dark")])
def test_a_box_lies_where_the_data_says(tmp_path, size, scheme):
    row = detection_row([("", 0.2, 0.3, 0.7, 0.9)])
    row["image/encoded"] = saved(np.full((size[1], size[0], 3), GREEN, np.uint8), "PNG")
    preference = f"--blink-settings=preferredColorScheme={int(scheme == 'light')}"
    _, messages, pixels = browse(viewed(tmp_path, [row]), preference)
    assert not messages
    assert (pixels[2, 2].mean() > 200) == (scheme == "light")
    is_picture = np.abs(pixels - GREEN).sum(axis=2) < 12
    (left, top), (right, bottom) = extent(is_picture)
    assert (right - left) / (bottom - top) == pytest.approx(size[0] / size[1], rel=0.05)
    # The card's rounded corners cut into the picture.
    box = extent(~is_picture[top + 3 : bottom - 2, left + 6 : right - 5]) + np.array([6, 3])
    expected = np.array([[0.2, 0.3], [0.7, 0.9]]) * (right - left, bottom - top)
    assert np.abs(box - expected).max() <= 4


def test_data_stays_text_and_the_policy_stops_scripts(tmp_path):
    text = "</pre></title><script>document.title = 6 * 7</script>"
    page = viewed(tmp_path, [{text: text, **detection_row([(text, 0, 0, 1, 1)])}])
    document, messages, _ = browse(page)
    assert not messages
    assert "<script" not in document
    assert "&lt;script&gt;document.title" in document
    page.write_text(page.read_text().replace("<body>", "<body>" + text))
    document, messages, _ = browse(page)
    assert "<title>a</title>" in document
    assert any("Content Security Policy" in message for message in messages)
