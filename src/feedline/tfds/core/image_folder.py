"""`ImageFolder`."""

import random
from typing import Any

from feedline import tf
from feedline.tfds.core import features
from feedline.tfds.core.dataset_builder import DatasetBuilder
from feedline.tfds.core.dataset_info import DatasetInfo
from feedline.tfds.core.splits import SplitDict, SplitInfo
from feedline.tfds.core.utils import Path, Version


def _folders(parent: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, parent.iterdir()))


class ImageFolder(DatasetBuilder, skip_registration=True):
    """Reads `root_dir/SPLIT/LABEL/FILE` in place, in the same shuffled order as TFDS."""

    VERSION = Version("1.0.0")

    def __init__(self, root_dir: Any, *, shape: Any = None, dtype: Any = None) -> None:
        super().__init__(data_dir=root_dir)
        self._data_dir, self._image = self._data_dir_root, features.Image(shape=shape, dtype=dtype)
        self._labels: set[str] = set()
        self._examples: dict[str, list[tuple[str, str]]] = {}
        for split in _folders(self.data_path):
            for label in _folders(split):
                self._labels.add(label.name)
                paths = sorted(map(str, label.iterdir()))
                images = [p for p in paths if p.lower().endswith((".jpg", ".jpeg", ".png"))]
                self._examples.setdefault(split.name, []).extend((p, label.name) for p in images)
        for name, examples in self._examples.items():
            random.Random(name).shuffle(examples)

    def _info(self) -> DatasetInfo:
        label = features.ClassLabel(names=sorted(self._labels))
        splits = [SplitInfo(name, [len(each)], 0) for name, each in self._examples.items()]
        return DatasetInfo(
            builder=self,
            features={"image": self._image, "label": label, "image/filename": features.Text()},
            supervised_keys=("image", "label"),
            split_dict=SplitDict(splits),
        )

    def download_and_prepare(self, **_: Any) -> None:
        """Does nothing, since the images are read where they are."""

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        self.download_and_prepare()

    def _as_dataset(
        self, split: Any, decoders: Any = None, read_config: Any = None, shuffle_files: bool = False
    ) -> Any:
        if not self._examples.get(split):
            raise ValueError(f"there are no images for {split!r} among {list(self._examples)}")
        paths, names = zip(*self._examples[split], strict=True)
        connectors = self.info.features
        labels = tf.constant(list(map(connectors["label"].str2int, names)), tf.int64)
        files = tf.data.Dataset.from_tensor_slices((list(paths), labels))

        def read(path: Any, label: Any) -> Any:
            stored = {"image": tf.io.read_file(path), "label": label, "image/filename": path}
            return connectors.decode_example(stored, decoders)

        return (files.shuffle(len(paths)) if shuffle_files else files).map(read, tf.data.AUTOTUNE)
