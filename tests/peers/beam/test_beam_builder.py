import apache_beam as beam
import numpy as np

from feedline import tfds


class Numbers(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name) for name in ("beam", "plain")]  # noqa: RUF012

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features={"n": np.int64})

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        pairs = [(n, {"n": n}) for n in range(20)]
        return beam.Create(pairs) if self.builder_config.name == "beam" else pairs


def test_a_transform_writes_the_files_that_a_generator_does(tmp_path):
    def files(config):
        (builder := Numbers(data_dir=tmp_path, config=config)).download_and_prepare()
        paths = builder.data_path.iterdir()
        return {path.name: path.suffix == ".json" or path.read_bytes() for path in paths}

    assert files("beam") == files("plain")
