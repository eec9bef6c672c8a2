"""`tfds.features`: feedline's connectors, with TensorFlow's types and tensors."""

from feedline.features import BBox, BBoxFormat, Documentation, Encoding
from feedline.features.connector import Doc as DocArg
from feedline.tfds.core.features.connector import FeatureConnector
from feedline.tfds.core.features.containers import (
    Dataset,
    FeaturesDict,
    Sequence,
    Translation,
    TranslationVariableLanguages,
    Video,
)
from feedline.tfds.core.features.leaves import (
    Audio,
    BBoxFeature,
    ClassLabel,
    Image,
    LabeledImage,
    Scalar,
    Tensor,
    Text,
)
from feedline.tfds.core.features.tensor_info import TensorInfo
from feedline.tfds.missing import refusing

__all__ = [
    "Audio",
    "BBox",
    "BBoxFeature",
    "BBoxFormat",
    "ClassLabel",
    "Dataset",
    "DocArg",
    "Documentation",
    "Encoding",
    "FeatureConnector",
    "FeaturesDict",
    "Image",
    "LabeledImage",
    "Scalar",
    "Sequence",
    "Tensor",
    "TensorInfo",
    "Text",
    "Translation",
    "TranslationVariableLanguages",
    "Video",
]

__getattr__ = refusing(__name__)
