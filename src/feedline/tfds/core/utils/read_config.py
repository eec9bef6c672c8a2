"""`ReadConfig`."""

import dataclasses
from typing import Any

from feedline import catalog, tf


def _default_options() -> Any:
    return tf.data.Options()


@dataclasses.dataclass(slots=True)
class ReadConfig(catalog.ReadConfig):
    """feedline's, with a `tf.data.Options`."""

    options: Any = dataclasses.field(default_factory=_default_options)
