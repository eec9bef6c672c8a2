import base64
import io
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from PIL import Image
from support.command import detection_row, examples_file, facts, failure, feedline, tfds_folder
from support.images import photo, saved
from support.records import written

import feedline as fl


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in ("meta", "img"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def report(*arguments):
    parser = Parser()
    parser.feed(feedline("view", *arguments, "-o", "-").stdout.strip())
    return parser.tree.close()


def having(page, name):
    return [each for each in page.iter() if name in each.get("class", "").split()]


def words(page, section=None):
    element = page if section is None else page.find(f".//section[@id='{section}']")
    return " ".join(element.itertext())


def boxes(page):
    sides = ("x", "y", "width", "height")
    return [[float(box.get(side)[:-1]) for side in sides] for box in having(page, "box")]


def test_a_table_gets_charts_missing_values_and_a_schema(tmp_path):
    rows = [{"fare": i / 8, "label": "ab"[i % 4 == 0], "tip": i % 2 or None} for i in range(400)]
    rows[0]["fare"], rows[1]["fare"] = 1e6, float("inf")
    page = report(examples_file(tmp_path / "a", rows))
    assert "a 75.0% b 25.0%" in words(page, "label-balance")
    assert "tip 50.0%" in words(page, "missing-values")
    assert "3 more up to 1000000" in words(page, "values")
    assert "1 NaN or infinite" in words(page, "values")
    (histogram,) = having(page, "histogram")
    assert sum(int(tip.text.split()[0]) for tip in histogram.iter("title")) == 396
    assert "fare float 1 0%" in words(page, "schema")
    assert "from a sample of 10 records" in words(report(tmp_path / "a", "--sample", 10))


@pytest.mark.parametrize(
    "values",
    [
        [-(2**63), 2**63 - 1, *range(20)],
        [2**62 + i for i in range(20)],
        [3e38, -3e38, *np.r_[:20.0]],
    ],
)
def test_extreme_numbers_are_drawn(tmp_path, values):
    page = report(examples_file(tmp_path / "a", [{"x": np.array(values).tolist()}]))
    (histogram,) = having(page, "histogram")
    assert len(histogram)
    assert all(0 <= float(bar.get("x")) < 33 for bar in histogram)


@pytest.mark.parametrize("box", [(0.1, 0.2, 0.5, 0.9), (20, 20, 100, 90)])
def test_object_detection_boxes(tmp_path, box):
    page = report(examples_file(tmp_path / "a", [detection_row([("otter", *box)])]))
    assert boxes(page) == [[10, 20, 40, 70]]
    assert [text.text for text in page.iter("text")] == ["otter"]


@pytest.mark.parametrize(
    ("format", "box"),
    [("REL_YXYX", (0.2, 0.1, 0.9, 0.5)), ("XYWH", (20, 20, 80, 70)), ("XYXY", (20, 20, 100, 90))],
)
def test_tfds_boxes(tmp_path, format, box):
    objects = {
        "where": fl.features.BBoxFeature(bbox_format=format),
        "what": fl.features.ClassLabel(names=["cat", "otter"]),
    }
    features = {"image": fl.features.Image(), "objects": fl.features.Sequence(objects)}
    example = {"image": photo(100, 200), "objects": [{"where": np.float32(box), "what": 1}]}
    fl.build(tmp_path / "pets/1.0.0", fl.features.FeaturesDict(features), {"train": [example]})
    page = report(tmp_path)
    assert boxes(page) == [[10, 20, 40, 70]]
    assert [text.text for text in page.iter("text")] == ["otter"]


def test_classes_are_named_from_the_metadata(tmp_path):
    balance = words(report(tfds_folder(tmp_path), "--split", "train"), "label-balance")
    assert "cat 66.7% dog 33.3%" in balance
    assert "1 more never seen" in balance


def test_episodes_and_frame_lists_are_film_strips(tmp_path):
    frames = [saved(photo(seed=step), "PNG") for step in range(28)]
    episode = {
        "steps/camera": frames,
        "steps/unplugged": [saved(np.zeros((9, 9, 3), np.uint8), "PNG")] * 28,
        "steps/instruction": ["open the drawer"] * 28,
        "steps/action": np.zeros((28, 3), np.float32),
    }
    page = report(examples_file(tmp_path / "a", [episode]))
    (strip,) = having(page, "strip")
    assert [each.text for each in strip.iter("figcaption")] == [str(i) for i in range(0, 28, 3)]
    assert "open the drawer" in words(page, "episodes")
    assert "all blank" in words(page, "episodes")
    assert len(list(page.iter("polyline"))) == 3
    film = fl.io.serialize_sequence_example({}, {"frames": frames[:3]})
    assert len(list(report(written(tmp_path / "b", [film])).iter("img"))) == 3


def test_a_broken_image_is_named_and_raw_pixels_are_drawn(tmp_path):
    pixels = photo(10, 20)
    rows = [
        {"photo": saved(photo(), "PNG")[:100]},
        {"image_raw": pixels.tobytes(), "height": 10, "width": 20},
    ]
    page = report(examples_file(tmp_path / "a", rows))
    assert "PNG" in having(page, "broken")[0].text
    (image,) = page.iter("img")
    drawn = Image.open(io.BytesIO(base64.b64decode(image.get("src").partition(",")[2])))
    assert np.array_equal(drawn, pixels)


def test_data_stays_text(tmp_path):
    text = "</title></pre>\"'><script>x</script><a href=//b>\x00\u202e"
    path = examples_file(tmp_path / "<b>", [{text: text, **detection_row([(text, 0, 0, 1, 1)])}])
    page = report(path)
    assert not {"script", "b"} & {each.tag for each in page.iter()}
    for each in page.iter():
        assert re.match("#|data:image/", each.get("href") or each.get("src") or "#")
    assert "<script>x</script><a href=//b>\\x00\\u202e" in words(page, "schema")
    assert str(tmp_path) not in words(page)


def test_the_page_is_bounded(tmp_path):
    picture = saved(photo(600, 800), "JPEG")
    wide = {f"{number}{'k' * 500}": "v" * 500 for number in range(3000)}
    path = examples_file(tmp_path / "a", [wide, *[{"image": picture}] * 100])
    assert facts("view", path, "-o", tmp_path / "r.html")["bytes"] < 2_000_000
    assert len(list(report(path, "--images", 3).iter("img"))) == 3


def test_only_a_page_is_replaced(tmp_path):
    path = examples_file(tmp_path / "a", [{"id": 1}])
    for _ in range(2):
        feedline("view", path, "-o", tmp_path / "r.html")
    assert "is not an HTML page" in failure("view", path, "-o", path)
    assert facts("verify", path)["intact_records"] == 1
