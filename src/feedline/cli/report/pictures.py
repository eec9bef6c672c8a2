"""Draws the gallery and the film strips. Every picture is decoded and encoded anew, small."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from feedline.cli.report.boxes import Box
from feedline.cli.report.charts import HUES, lines
from feedline.cli.report.hints import Hints
from feedline.cli.report.markup import as_label, percent, tag
from feedline.cli.report.scenes import Scene, Still, Strip
from feedline.cli.values import show_number
from feedline.errors import ParseError
from feedline.io.codecs import decode_image, decode_jpeg, image_info
from feedline.values.arrays import Array
from feedline.wording import counted

_STILL_PIXELS = 400
_FRAME_PIXELS = 160
_MOST_DECODED_PIXELS = 1 << 26
_LOSSLESS_PIXELS = 64
_TINY_PIXELS = 32
_LETTER_PIXELS = 6.7
_PICTURE_BOX = 4 / 3


class Thumbnail(NamedTuple):
    url: str
    width: int
    height: int
    """Like `width`, of the original."""
    is_blank: bool


def gallery(scenes: Sequence[Scene], count: int, hints: Hints) -> Element | None:
    stills = [(scene, still) for scene in scenes for still in scene.stills][:count]
    labels = dict.fromkeys(box.label for _, still in stills for box in still.boxes)
    hues = {label: f"hue{number % HUES}" for number, label in enumerate(labels)}
    figures = [_figure(scene, still, hints, hues) for scene, still in stills]
    return tag("div.gallery", *figures) if figures else None


def episode(scene: Scene, hints: Hints) -> Element:
    steps = counted(scene.strips[0].steps, "step")
    return tag(
        "article.card.episode",
        tag("header", tag("h3", scene.caption or "Episode"), tag("p", f"{scene.place}, {steps}")),
        *(_strip(strip, hints) for strip in scene.strips),
        tag("div.signals", *(_signal(*each) for each in scene.signals.items())),
    )


def _signal(key: str, steps: Array) -> Element:
    least, most = show_number(steps.min()), show_number(steps.max())
    span = f"always {least}" if least == most else f"{least} to {most}"
    return tag("div", tag("div.axis", tag("code", key), tag("span", span)), lines(steps))


def _strip(strip: Strip, hints: Hints) -> Element:
    frames = tag("div.strip")
    blanks = []
    for step, file in strip.frames.items():
        try:
            small = thumbnail(file, _FRAME_PIXELS, strip.key in hints.float_images)
            picture = _img(small, f"step {step}")
            blanks += [small.url] * small.is_blank
        except ParseError as error:
            picture = tag("div.broken", "unreadable", title=as_label(str(error)))
        frames.append(tag("figure", picture, tag("figcaption", str(step))))
    if len(blanks) == len(frames) > 1 and len(set(blanks)) == 1:  # A camera that was not there.
        return tag(
            "div.film", tag("code", f"{strip.key}: {len(blanks)} frames looked at, all blank")
        )
    return tag("div.film", tag("code", strip.key), frames)


def _figure(scene: Scene, still: Still, hints: Hints, hues: dict[str, str]) -> Element:
    facts = [still.key]
    try:
        small = thumbnail(still.content, _STILL_PIXELS, still.key in hints.float_images)
    except ParseError as error:
        picture = tag("div.broken", str(error))
    else:
        guess = "" if isinstance(still.content, bytes) else "taken as "
        facts.insert(0, f"{guess}{small.width}\N{MULTIPLICATION SIGN}{small.height}")
        shape = "wide" if small.width > _PICTURE_BOX * small.height else "tall"
        image = _img(small, scene.caption or still.key)
        picture = tag(f"div.picture.{shape}", image, _overlay(still.boxes, small, hues))
    caption = tag(
        "figcaption",
        tag("strong", scene.caption, title=as_label(scene.caption)) if scene.caption else None,
        tag("span", ", ".join(facts)),
        tag("span", scene.place, title=as_label(scene.place)),
    )
    return tag("figure.card", tag("div.mount", picture), caption)


def _img(small: Thumbnail, text: str) -> Element:
    name = "img.tiny" if max(small.width, small.height) <= _TINY_PIXELS else "img"
    return tag(name, src=small.url, alt=as_label(text))


def _overlay(boxes: list[Box], small: Thumbnail, hues: dict[str, str]) -> Element | None:
    outlines, names = [], []
    for box in boxes:
        corners = box.corners.reshape(2, 2) / ((small.width, small.height) if box.in_pixels else 1)
        (left, top), (right, bottom) = np.sort(corners.clip(0, 1), axis=0).tolist()
        hue = hues[box.label]
        place = {"x": percent(left), "y": percent(top)}
        size = {"width": percent(right - left), "height": percent(bottom - top)}
        outlines += [tag(name, **place, **size) for name in ("rect.halo", f"rect.box.{hue}")]
        if label := as_label(box.label, 24):
            # Above the box, so as not to hide a small one, and within the picture.
            width = _LETTER_PIXELS * len(label) + 6
            x, y = (-1.0 if left < 0.7 else 1 - width), (-15 if top > 0.1 else 0)
            place["x"] = percent(left if left < 0.7 else right)
            plate = tag("rect", x=x, y=y, width=width, height=15)
            text = tag("text", label, x=x + 3, y=y + 11)
            names.append(tag(f"svg.name.{hue}", plate, text, **place))
    return tag("svg.boxes", *outlines, *names) if boxes else None


def thumbnail(content: bytes | Array, longest: int, holds_floats: bool = False) -> Thumbnail:
    if isinstance(content, bytes):
        pixels, height, width = _decoded(content, longest)
        if holds_floats and pixels.shape[2] == 4 and pixels.dtype == np.uint8:
            pixels = np.ascontiguousarray(pixels).view("<f4")
    else:
        pixels, (height, width, _) = content, content.shape
    # Masks and depth maps use a sliver of their range, and would be black.
    if pixels.dtype != np.uint8 or (pixels.shape[2] == 1 and pixels.max() < 64):
        pixels = _stretched(pixels)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((longest, longest))
    format = "png" if max(image.size) <= _LOSSLESS_PIXELS else "jpeg"
    if format == "jpeg" and (image.mode.endswith("A") or "transparency" in image.info):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image.convert("RGBA"))
        image = image.convert("RGB")
    encoded = io.BytesIO()
    image.save(encoded, format, quality=80)
    url = f"data:image/{format};base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return Thumbnail(url, width, height, bool((pixels == pixels[0, 0]).all()))


def _decoded(file: bytes, longest: int) -> tuple[Array, int, int]:
    format, height, width, _, bit_depth = image_info(file)
    if format == "jpeg":
        ratio = next((each for each in (8, 4, 2) if max(height, width) >= each * longest), 1)
        return decode_jpeg(file, ratio=ratio), height, width
    if height * width > _MOST_DECODED_PIXELS:
        raise ParseError(f"{width} by {height} pixels are too many to show")
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    return decode_image(file, dtype=dtype, expand_animations=False), height, width


def _stretched(pixels: Array) -> Array:
    is_finite = np.isfinite(pixels)
    finite = pixels[is_finite]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
    scaled = (np.where(is_finite, pixels, low).astype(np.float64) - low) * 255 / (high - low or 1)
    return scaled.round().astype(np.uint8)
