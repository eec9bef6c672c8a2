"""Crops, padding, flips and quarter turns of `[..., height, width, channels]`.

A crop is a view, like a slice. The rest are new arrays, since PyTorch refuses reversed views.
"""

import operator

import numpy as np
from numpy.typing import ArrayLike

from feedline._native import image as native
from feedline.image.arrays import as_images, for_each_image, output_size, with_whole_rows
from feedline.values.arrays import Array, copy_of_pixels
from feedline.values.memory import recycled_empty


def crop_to_bounding_box(
    image: ArrayLike, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Array:
    """The window of the target size whose top left corner is at the offsets."""
    image = as_images(image)
    _check_fit(offset_height, offset_width, target_height, target_width, *image.shape[-3:-1])
    bottom, right = offset_height + target_height, offset_width + target_width
    return image[..., offset_height:bottom, offset_width:right, :]


def pad_to_bounding_box(
    image: ArrayLike, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Array:
    """Zeros of the target size, with the image's top left corner at the offsets."""
    image, size = as_images(image), output_size((target_height, target_width))
    top, left = operator.index(offset_height), operator.index(offset_width)
    _check_fit(top, left, image.shape[-3], image.shape[-2], *size)
    return copied_windows(image, -top, -left, size)


def _check_fit(top: int, left: int, height: int, width: int, rows: int, columns: int) -> None:
    if not (0 <= top < top + height <= rows and 0 <= left < left + width <= columns):
        raise ValueError(
            f"{height} x {width} pixels at ({top}, {left}) do not fit in {rows} x {columns}"
        )


def copied_windows(
    images: Array,
    top: int | list[int],
    left: int | list[int],
    size: tuple[int, ...],
    mirrored: bool | list[bool] = False,
) -> Array:
    """The window of each image, with zeros where it lies outside. A list has an entry for each."""
    batch = with_whole_rows(images)
    out = recycled_empty((len(batch), *size, batch.shape[3]), batch.dtype)
    if batch.dtype == np.uint8:
        native.copy_windows(batch, out, top, left, mirrored)
    else:
        native.copy_windows(batch.view(np.uint8), out.view(np.uint8), top, left, mirrored)
    return out.reshape(images.shape[:-3] + out.shape[1:])


def central_crop(image: ArrayLike, central_fraction: float) -> Array:
    """The middle `central_fraction` of the height and of the width."""
    if not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, not {central_fraction}")
    image = as_images(image)
    height, width = image.shape[-3:-1]
    top, left = (margin(side, central_fraction) for side in (height, width))
    return image[..., top : height - top, left : width - left, :]


def margin(side: int, central_fraction: float) -> int:
    return int((side - side * central_fraction) / 2)


def resize_with_crop_or_pad(image: ArrayLike, target_height: int, target_width: int) -> Array:
    """Crops or pads with zeros, evenly on both sides, to the target size."""
    image, size = as_images(image), output_size((target_height, target_width))
    # An odd margin has its larger part at the bottom and the right, whether cut or added.
    top, left = int((image.shape[-3] - size[0]) / 2), int((image.shape[-2] - size[1]) / 2)
    return copied_windows(image, top, left, size)


def flip_left_right(image: ArrayLike, where: ArrayLike = True) -> Array:
    """The image mirrored along its width. `where` may choose among the images of a batch."""
    image = as_images(image)
    chosen = for_each_image("where", where, image.shape[:-3], bool)
    return copied_windows(image, 0, 0, image.shape[-3:-1], chosen)


def flip_up_down(image: ArrayLike, where: ArrayLike = True) -> Array:
    """The image mirrored along its height. `where` may choose among the images of a batch."""
    out = (image := as_images(image))[..., ::-1, :, :].copy()
    if (kept := ~np.full(image.shape[:-3], where, bool)).any():
        out[kept] = image[kept]
    return out


def rot90(image: ArrayLike, k: int = 1) -> Array:
    """The image turned counter-clockwise by `k` quarter turns."""
    return copy_of_pixels(np.rot90(as_images(image), k, (-3, -2)))


def transpose(image: ArrayLike) -> Array:
    """The image with its height and width swapped."""
    return copy_of_pixels(as_images(image).swapaxes(-3, -2))
