"""Crops, padding, flips and quarter turns of `[..., height, width, channels]`.

A crop is a view, like a slice. The rest are new arrays, since PyTorch refuses reversed views.
"""

import numpy as np
from numpy.typing import ArrayLike

from feedline._native import image as native
from feedline.image.arrays import as_images, output_size, with_whole_rows
from feedline.values.arrays import Array
from feedline.values.memory import recycled_empty


def crop_to_bounding_box(
    image: ArrayLike, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Array:
    """The window of the target size whose top left corner is at the offsets."""
    image = as_images(image)
    bottom, right = offset_height + target_height, offset_width + target_width
    height, width = image.shape[-3:-1]
    if not (0 <= offset_height < bottom <= height and 0 <= offset_width < right <= width):
        raise ValueError(
            f"{target_height} x {target_width} pixels at ({offset_height}, {offset_width}) "
            f"do not fit in {height} x {width}"
        )
    return image[..., offset_height:bottom, offset_width:right, :]


def pad_to_bounding_box(
    image: ArrayLike, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Array:
    """Zeros of the target size, with the image's top left corner at the offsets."""
    image = as_images(image)
    *batch, height, width, channels = image.shape
    out = np.zeros((*batch, *output_size((target_height, target_width)), channels), image.dtype)
    crop_to_bounding_box(out, offset_height, offset_width, height, width)[...] = image
    return out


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
    image = as_images(image)
    height, width = image.shape[-3:-1]
    kept_height, kept_width = min(height, target_height), min(width, target_width)
    top, left = (height - kept_height) // 2, (width - kept_width) // 2
    kept = crop_to_bounding_box(image, top, left, kept_height, kept_width)
    top, left = (target_height - kept_height) // 2, (target_width - kept_width) // 2
    return pad_to_bounding_box(kept, top, left, target_height, target_width)


def flip_left_right(image: ArrayLike, where: ArrayLike = True) -> Array:
    """The image mirrored along its width. `where` may choose among the images of a batch."""
    batch = with_whole_rows(image := as_images(image))
    out = recycled_empty(batch.shape, batch.dtype)
    chosen = np.full(image.shape[:-3], where, bool).ravel()
    native.mirror(batch.view(np.uint8), chosen, out.view(np.uint8))
    return out.reshape(image.shape)


def flip_up_down(image: ArrayLike, where: ArrayLike = True) -> Array:
    """The image mirrored along its height. `where` may choose among the images of a batch."""
    out = (image := as_images(image))[..., ::-1, :, :].copy()
    if (kept := ~np.full(image.shape[:-3], where, bool)).any():
        out[kept] = image[kept]
    return out


def rot90(image: ArrayLike, k: int = 1) -> Array:
    """The image turned counter-clockwise by `k` quarter turns."""
    return _copy(np.rot90(as_images(image), k, (-3, -2)))


def transpose(image: ArrayLike) -> Array:
    """The image with its height and width swapped."""
    return _copy(as_images(image).swapaxes(-3, -2))


def _copy(view: Array) -> Array:
    """NumPy is several times slower if its inner loop runs over a few channels."""
    if view.shape[-1] > 4:
        return view.copy()
    out = np.empty(view.shape, view.dtype)
    for channel in range(view.shape[-1]):
        out[..., channel] = view[..., channel]
    return out
