"""`Scalar`: one number or string."""

from typing import Any

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.tensor import Encoding, Tensor


class Scalar(Tensor, tfds_module="scalar"):
    """A `Tensor` of shape `()`."""

    def __init__(
        self,
        dtype: Any,
        *,
        doc: Doc = None,
        optional: bool = False,
        encoding: str | Encoding | None = None,
    ) -> None:
        super().__init__(shape=(), dtype=dtype, doc=doc, optional=optional, encoding=encoding)

    def _stored_class_name(self) -> str:
        # TFDS does not read a Scalar's encoding.
        return (Tensor if type(self) is Scalar and self._is_packed else type(self))._class_name

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        encoding = value.get("encoding") or Encoding.NONE
        return cls(value["dtype"], optional=value.get("optional", False), encoding=encoding)
