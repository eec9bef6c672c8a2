"""`Text`: one string."""

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.tensor import Tensor


class Text(Tensor, tfds_module="text_feature"):
    """Takes `str`, stored as UTF-8, or any `bytes`, and gives `bytes`."""

    _content_key = "text"

    def __init__(self, *, doc: Doc = None, optional: bool = False) -> None:
        super().__init__(shape=(), dtype=bytes, doc=doc, optional=optional)

    def to_json_content(self) -> Json:
        return {}

    def to_json(self) -> Json:
        if type(self) is Text and self.optional:  # The JSON of a Text has no place for that.
            return Tensor(shape=(), dtype=bytes, doc=self.doc, optional=True).to_json()
        return super().to_json()

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        if value.get("use_encoder"):
            raise ValueError(
                "it holds the token ids of a text encoder, which TFDS has retired. To read the "
                "ids, map its path to Tensor(shape=(None,), dtype=np.int64) in connectors="
            )
        return cls()
