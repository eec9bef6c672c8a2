"""`Translation` and `TranslationVariableLanguages`: one text in several languages."""

from collections.abc import Iterable, Mapping
from typing import Any

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.features_dict import FeaturesDict
from feedline.features.json_form import Json
from feedline.features.sequence import Sequence
from feedline.features.text import Text
from feedline.values.arrays import as_bytes


class Translation(FeaturesDict, tfds_module="translation_feature"):
    """A dict with one text for each of `languages`."""

    _content_key = "translation"

    def __init__(self, languages: Iterable[str], *, doc: Doc = None) -> None:
        self.languages = _sorted(languages)
        super().__init__({language: Text() for language in self.languages}, doc=doc)

    def to_json_content(self) -> Json:
        return {"languages": self.languages}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(value.get("languages", []))


class TranslationVariableLanguages(Sequence, tfds_module="translation_feature"):
    """Takes a dict from some languages to a text or a list of texts.

    It gives `{"language": [...], "translation": [...]}`, sorted by language and then by text, and
    takes that form too. `languages`, if given, are the only ones allowed.
    """

    _content_key = "translation"

    def __init__(self, languages: Iterable[str] | None = None, *, doc: Doc = None) -> None:
        super().__init__({"language": Text(), "translation": Text()}, doc=doc)
        self.languages = _sorted(languages or []) or None

    @property
    def num_languages(self) -> int | None:
        """The number of languages, or None if any language is allowed."""
        return len(self.languages) if self.languages else None

    def encode_example(self, example_data: Any, /) -> Any:
        if not isinstance(example_data, Mapping):
            raise TypeError(f"expected a dict of languages, not {type(example_data).__name__}")
        if example_data.keys() != self.feature.keys():
            example_data = [
                {"language": language, "translation": text}
                for language, texts in example_data.items()
                for text in ([texts] if isinstance(texts, str | bytes) else texts)
            ]
        columns = super().encode_example(example_data)
        pairs = sorted(zip(columns["language"], columns["translation"], strict=True))
        allowed = set(map(as_bytes, self.languages or []))
        if allowed and (
            unknown := sorted({name.decode() for name, _ in pairs if name not in allowed})
        ):
            raise ValueError(f"the languages {unknown} are not among {self.languages}")
        return {"language": [pair[0] for pair in pairs], "translation": [pair[1] for pair in pairs]}

    def to_json_content(self) -> Json:
        return {"languages": self.languages, "variable_languages_per_example": True}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(value.get("languages"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(languages={self.languages})"


def _sorted(languages: Iterable[str]) -> list[str]:
    if isinstance(languages, str):
        raise TypeError(f"languages must be a list of names, not {languages!r}")
    return sorted(set(languages))
