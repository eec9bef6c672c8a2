"""Feature connectors: how values are stored in Examples, in the forms that TFDS uses."""

from feedline.features.audio import Audio
from feedline.features.bounding_box import BBox, BBoxFeature, BBoxFormat
from feedline.features.class_label import ClassLabel
from feedline.features.connector import Documentation, FeatureConnector, UnknownFeature
from feedline.features.dataset import Dataset
from feedline.features.features_dict import FeaturesDict, to_feature
from feedline.features.image import Image
from feedline.features.labeled_image import LabeledImage
from feedline.features.records import decode_records
from feedline.features.scalar import Scalar
from feedline.features.sequence import Sequence
from feedline.features.tensor import Encoding, Tensor
from feedline.features.tensor_info import TensorInfo
from feedline.features.text import Text
from feedline.features.translation import Translation, TranslationVariableLanguages
from feedline.features.video import Video

__all__ = [
    "Audio",
    "BBox",
    "BBoxFeature",
    "BBoxFormat",
    "ClassLabel",
    "Dataset",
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
    "UnknownFeature",
    "Video",
    "decode_records",
    "to_feature",
]
