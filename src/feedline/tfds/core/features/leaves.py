"""The connectors without parts. Unlike feedline's, they encode a tensor only if asked to."""

from typing import Any

from feedline import features
from feedline.tfds.core.features.connector import Leaf


class Tensor(Leaf, wraps=features.Tensor):
    def __init__(self, *args: Any, encoding: Any = features.Encoding.NONE, **kwargs: Any) -> None:
        super().__init__(*args, encoding=encoding, **kwargs)


class Scalar(Tensor, wraps=features.Scalar):
    pass


class Audio(Tensor, wraps=features.Audio):
    pass


class Text(Tensor, wraps=features.Text):
    __init__ = Leaf.__init__


class BBoxFeature(Tensor, wraps=features.BBoxFeature):
    __init__ = Leaf.__init__


class ClassLabel(Tensor, wraps=features.ClassLabel):
    __init__ = Leaf.__init__

    @property
    def names(self) -> Any:
        return self._inner.names

    @names.setter
    def names(self, names: Any) -> None:
        self._inner.names = names


class Image(Leaf, wraps=features.Image):
    pass


class LabeledImage(Image, wraps=features.LabeledImage):
    pass
