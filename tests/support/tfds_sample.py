"""One builder and many ways to read it, written once for TFDS and for feedline.tfds."""

import numpy as np


def define(tf, tfds):
    f = tfds.features

    class SampleRuns(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.2.0")
        RELEASE_NOTES = {"1.2.0": "First."}  # noqa: RUF012
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name="small", description="Few.")]  # noqa: RUF012

        def _info(self):
            step = {
                "image": f.Image(shape=(4, 6, 3), doc="The camera."),
                "action": f.Tensor(shape=(2,), dtype=tf.float32),
                "words": f.Text(),
                "is_last": tf.bool,
            }
            features = {
                "steps": f.Dataset(step),
                "cover": f.Image(),
                "label": f.ClassLabel(num_classes=3),
                "frames": f.Video((None, 4, 6, 3)),
                "objects": f.Sequence({"box": f.BBoxFeature(), "size": np.int32}),
                "about": {"weight": np.float64, "name": tf.string},
                "packed": f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
                "score": f.Scalar(np.int32, optional=True),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                description="""
                    Runs of a robot.

                    They are made up.
                """,
                features=f.FeaturesDict(features),
                supervised_keys=("cover", "label"),
                metadata=tfds.core.MetadataDict(rate=5),
                license="Free",
            )

        def _split_generators(self, dl_manager):
            self.info.features["label"].names = ["left", "right", "stop"]
            counts = {tfds.Split.TRAIN: 11, "test": 3}
            return [tfds.core.SplitGenerator(s, {"count": n}) for s, n in counts.items()]

        def _generate_examples(self, count):
            self.info.metadata["last_count"] = count
            for n in range(count):
                image = np.arange(n, n + 72, dtype=np.uint8).reshape(4, 6, 3)
                steps = [
                    {"image": image + t, "action": [n, t / 3], "words": "é" * t, "is_last": t == n}
                    for t in range(1 + n % 3)
                ]
                yield (
                    f"run/{n}",
                    {
                        "steps": steps,
                        "cover": image[: 1 + n % 4],
                        "label": ["left", "right", 2][n % 3],
                        "frames": [image, image * 2],
                        "objects": [{"box": f.BBox(0.0, 0.0, 0.5, 1.0), "size": n}] * (n % 2),
                        "about": {"weight": n / 10, "name": f"run {n}"},
                        "packed": np.full((1 + n % 2, 3), n, np.int16),
                        "score": n if n % 2 else None,
                    },
                )

    return SampleRuns


def prepare(tf, tfds, data_dir):
    builder = define(tf, tfds)(data_dir=data_dir)
    settings = tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    builder.download_and_prepare(download_config=settings)
    return builder


def readings(tf, tfds, builder):
    """By name, functions that make a dataset."""
    decode, features = tfds.decode, builder.info.features
    skip = decode.SkipDecoding()

    @decode.make_decoder(output_dtype=tf.float32)
    def corner(stored, feature, size):
        return tf.cast(feature.decode_example(stored)[:size, :size], tf.float32) / 2

    def read(split="train", **arguments):
        return lambda: builder.as_dataset(split, **arguments)

    def records():
        return tf.data.TFRecordDataset(list(map(str, builder.info.splits["test"].filepaths)))

    with_ids = tfds.ReadConfig(add_tfds_id=True, interleave_block_length=2)
    second = tfds.ReadConfig(input_context=tf.distribute.InputContext(2, 1))
    second.options.threading.private_threadpool_size = 2
    own = {"cover": corner(1), "frames": corner(2), "steps": {"image": corner(3)}}
    stored = {"cover": skip, "packed": skip, "frames": skip, "steps": skip}
    some = decode.PartialDecoding(
        {"label": True, "objects": {"size"}, "steps": True}, {"steps": skip}
    )
    return {
        "whole": read(),
        "ids": read("train[20%:]+test", read_config=with_ids),
        "share": read(tfds.even_splits("train", 2)[1]),
        "pipeline": read(read_config=second),
        "stored": read(decoders=stored),
        "partial": read(decoders=some),
        "decoders": read(decoders=own, read_config=with_ids),
        "batches": read(decoders={"steps": skip}, batch_size=4, as_supervised=True),
        "decoded later": lambda: read(decoders=stored)().map(features.decode_example),
        "records": lambda: records().map(features.deserialize_example),
    }
