"""`ExampleSerializer`."""

from typing import Any

from feedline.features.layout import Layout
from feedline.tfds.core.features.tensor_info import inner_infos


class ExampleSerializer:
    """Turns what `encode_example` returns into a record."""

    def __init__(self, example_specs: Any) -> None:
        self.example_specs = example_specs
        self._layout = Layout(inner_infos(example_specs))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.example_specs,)

    def serialize_example(self, example: Any) -> bytes:
        return self._layout.serialize(example)
