"""Octo's input on the data of `episodes`: mix, windows, shuffle, decode, crop, resize, brighten."""

import numpy as np

from benchmarks.workloads.episodes import FOLDER, SIDE

DATA, UNIT, TARGET, MEMORY_MB = "episodes", "steps", 4, 300
SPLITS, WEIGHTS = ["train[:20%]", "val[:40%]"], [2.0, 1.0]
HISTORY, ACTIONS, CROP, SIZE = [-1, 0], range(8), 112, (96, 96)


def feedline(folder):
    import feedline as fl

    def augment(batch, rng):
        files = batch["observation"]["image_0"]
        steps, frames = files.shape
        corners = rng.integers(SIDE - CROP + 1, size=(steps, 2)).repeat(frames, 0)
        crops = np.hstack([corners, np.full_like(corners, CROP)])
        images = fl.image.decode_and_resize(files.ravel(), SIZE, crops)
        images = images.reshape(steps, frames, *SIZE, 3)
        images += rng.uniform(-25, 25, (steps, 1, 1, 1, 1)).astype(np.float32)
        return {"images": images, "action": batch["action"], "is_pad": batch["is_pad"]["action"]}

    windows = {"observation/image_0": HISTORY, "action": ACTIONS}
    options = {"keys": [], "windows": windows, "decoders": {"steps": fl.decode.SkipDecoding()}}
    splits = [fl.episodes.steps(folder / FOLDER, each, **options) for each in SPLITS]
    mixed = fl.Dataset.sample_from_datasets([each.global_shuffle(0) for each in splits], WEIGHTS, 0)
    return mixed.batch(64).random_map(augment, 0, fl.AUTOTUNE).prefetch().__iter__


def tensorflow(folder, calls, ahead):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def to_windows(episode):
        images, action = episode["steps"]["observation"]["image_0"], episode["steps"]["action"]
        now, last = tf.range(len(action))[:, None], len(action) - 1
        return {
            "images": tf.gather(images, tf.maximum(now + HISTORY, 0)),
            "action": tf.gather(action, tf.minimum(now + list(ACTIONS), last)),
            "is_pad": now + list(ACTIONS) > last,
        }

    def augment(step):
        corner = tf.random.uniform([2], 0, SIDE - CROP + 1, tf.int32)
        window = tf.concat([corner, [CROP, CROP]], 0)
        images = [tf.io.decode_and_crop_jpeg(step["images"][at], window, 3) for at in (0, 1)]
        return {**step, "images": tf.image.resize(images, SIZE) + tf.random.uniform([], -25, 25)}

    builder = tfds.builder_from_directory(folder / FOLDER)
    options = {"read_config": tfds.ReadConfig(try_autocache=False)}
    splits = builder.as_dataset(SPLITS, decoders={"steps": tfds.decode.SkipDecoding()}, **options)
    splits = [each.map(to_windows, calls).unbatch() for each in splits]
    mixed = tf.data.Dataset.sample_from_datasets(splits, WEIGHTS, 0).shuffle(2_000, seed=0)
    return mixed.map(augment, calls).batch(64).prefetch(ahead).__iter__


def count(batch):
    return len(batch["action"])


def checksum(batch):
    """The images are left out, since the two libraries draw other random numbers."""
    actions = np.asarray(batch["action"]).view(np.int32).sum(dtype=np.int64)
    return int(actions) + int(np.asarray(batch["is_pad"]).sum())
