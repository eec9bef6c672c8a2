"""Makes report.png: draws a small detection dataset, views it, and photographs the page.

Run it as `python docs/images/report.py`, with Chromium installed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import feedline as fl

WIDTH, HEIGHT = 400, 300
SHAPES = {"ball": 0.5, "block": 0.3, "cone": 0.15, "nut": 0.05}
SKIES = {"day": "#cfe6fa", "dusk": "#f8d9bd", "night": "#39456b"}
PAINTS = ["#d1495b", "#edae49", "#00798c", "#30638e", "#7a5c9e"]


def example(rng):
    sky = rng.choice(list(SKIES), p=[0.6, 0.25, 0.15])
    image = Image.new("RGB", (WIDTH, HEIGHT), SKIES[sky])
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, rng.integers(110, 160), WIDTH, HEIGHT), "#e9e4d8")
    objects = []
    for lane in rng.permutation(3)[: rng.integers(1, 4)]:
        shape, paint = rng.choice(list(SHAPES), p=list(SHAPES.values())), rng.choice(PAINTS)
        radius = int(rng.normal(42, 7))
        x, y = 70 + 130 * int(lane), int(rng.integers(150, 230))
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        if shape == "ball":
            draw.ellipse((left, top, right, bottom), paint)
        elif shape == "block":
            draw.rounded_rectangle((left + 4, top + 4, right - 4, bottom - 4), 12, paint)
        elif shape == "cone":
            draw.polygon([(x, top), (right, bottom), (left, bottom)], paint)
        else:
            draw.regular_polygon((x, y, radius), 6, fill=paint)
        box = fl.features.BBox(top / HEIGHT, left / WIDTH, bottom / HEIGHT, right / WIDTH)
        objects.append({"bbox": box, "label": str(shape), "area": (2 * radius) ** 2})
    return {"image": np.asarray(image), "light": str(sky), "objects": objects}


def main():
    rng = np.random.default_rng(4)
    objects = {
        "bbox": fl.features.BBoxFeature(),
        "label": fl.features.ClassLabel(names=list(SHAPES)),
        "area": np.int64,
    }
    features = {
        "image": fl.features.Image(encoding_format="jpeg"),
        "light": fl.features.ClassLabel(names=list(SKIES)),
        "objects": fl.features.Sequence(objects),
    }
    splits = {
        "train": (example(rng) for _ in range(800)),
        "test": (example(rng) for _ in range(200)),
    }
    with tempfile.TemporaryDirectory() as folder:
        data, page, shot = (Path(folder, name) for name in ("toys/1.0.0", "page.html", "shot.png"))
        fl.build(data, fl.features.FeaturesDict(features), splits)
        view = ["view", data, "-o", page, "--images", "5"]
        subprocess.run([sys.executable, "-m", "feedline", *view], check=True)
        browser = [
            "chromium",
            "--headless",
            "--no-sandbox",
            "--hide-scrollbars",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={folder}/profile",
            "--window-size=1240,1200",
        ]
        subprocess.run([*browser, f"--screenshot={shot}", page.as_uri()], check=True)
        with Image.open(shot) as image:
            small = image.crop((0, 0, 1240, 1044)).convert("RGB").quantize(255, dither=0)
        small.save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
