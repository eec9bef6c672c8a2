"""Writes a profile's parse spec as Python source."""

import numpy as np

from feedline.cli.profile import Feature, Profile
from feedline.io.examples.features import FixedLenFeature, FixedLenSequenceFeature
from feedline.io.examples.inference import feature_for
from feedline.wording import counted

_DTYPES = {bytes: "bytes", np.float32: "np.float32", np.int64: "np.int64"}


def spec_source(profile: Profile) -> str | None:
    """Code that defines `spec`, or `context_spec` and `sequence_spec`; None if it is empty."""
    features = [*profile.features, *profile.feature_lists]
    if profile.has_rows or all(len(each.kinds) > 1 for each in features):
        return None
    lines = ["import numpy as np", "import feedline as fl", "", f"# {_promise(profile)}"]
    if profile.feature_lists:
        lines += _dictionary("context_spec", profile.features, profile.examples)
        lines += _dictionary("sequence_spec", profile.feature_lists, profile.examples)
        lines.append("# Use: fl.io.parse_sequence_example(records, context_spec, sequence_spec)")
    else:
        lines += _dictionary("spec", profile.features, profile.examples)
        lines.append("# Use: fl.io.parse_example(records, spec)")
    return "\n".join(lines)


def parses_everything(profile: Profile) -> bool:
    """Whether every record of the source is known to parse with the spec."""
    return profile.sample.coverage.is_complete and not profile.types["other"]


def _promise(profile: Profile) -> str:
    if parses_everything(profile):
        return "Every record was read, and parses with this."
    if profile.types["other"]:
        others = counted(profile.types["other"], "record")
        return f"This is for the Examples only, not for the {others} of another type."
    hint = "" if profile.sample.coverage.method == "all" else "; --all reads them all"
    return f"From {counted(profile.examples, 'record')} only. Others may not fit{hint}."


def _dictionary(name: str, features: list[Feature], total: int) -> list[str]:
    return [f"{name} = {{", *(f"    {_entry(feature, total)}" for feature in features), "}"]


def _entry(feature: Feature, total: int) -> str:
    # repr escapes all that is not printable, so a key can end neither its string nor a comment.
    key = repr(feature.key)
    if "'" not in feature.key and '"' not in feature.key:
        key = f'"{key[1:-1]}"'
    if len(feature.kinds) > 1:
        return f"# {key} is left out: it is stored as {' and as '.join(feature.kinds)}."
    spec = feature_for(feature.key, feature.summary, total)
    arguments = [_DTYPES[feature.summary.dtypes[0] if feature.kinds else bytes]]
    if isinstance(spec, FixedLenFeature | FixedLenSequenceFeature):
        arguments.insert(0, str(list(spec.shape)))
    if isinstance(spec, FixedLenSequenceFeature) and spec.allow_missing:
        arguments.append("allow_missing=True")
    guess = "" if feature.kinds else "  # It never had a value, so the type is a guess."
    return f"{key}: fl.io.{type(spec).__name__}({', '.join(arguments)}),{guess}"
