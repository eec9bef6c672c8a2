"""`feedline inspect`."""

from typing import Annotated, Any

import typer
from rich.filesize import decimal

from feedline.cli.ending import CommandError
from feedline.cli.output import JsonOption, print_facts, print_json, print_table, say
from feedline.cli.profile import Feature, Profile
from feedline.cli.sampling import AllOption, Sample, SampleOption
from feedline.cli.sources import PathsArgument, Source, SplitOption, resolve
from feedline.cli.spec_text import parses_everything, spec_source
from feedline.cli.statistics import Numbers
from feedline.cli.values import show_share
from feedline.wording import counted, shortened


def inspect(
    paths: PathsArgument,
    split: SplitOption = None,
    sample: SampleOption = None,
    everything: AllOption = False,
    spec_only: Annotated[bool, typer.Option("--spec", help="Print only the parse spec.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the format, the features and a parse spec ready to paste."""
    from feedline.cli import episodes

    if spec_only and as_json:
        raise CommandError('pass --spec or --json, not both; the JSON has the spec under "spec"')
    if folder := episodes.lerobot_folder(paths):
        if spec_only:
            raise CommandError(f"{folder} is a LeRobot folder, which needs no parse spec")
        facts = episodes.lerobot_facts(episodes.open_lerobot_folder(folder, split))
        if as_json:
            print_json({"episodes": facts})
        else:
            episodes.print_episodes(facts)
            say()
            say(f"# fl.episodes.steps({folder!r})")
        return
    source = resolve(paths, split)
    profile = Profile(Sample(source.files, sample, everything))
    spec = spec_source(profile)
    if as_json:
        steps = episodes.rlds_facts(source, profile)
        print_json(_facts(source, profile, spec) | ({"episodes": steps} if steps else {}))
    elif not spec_only:
        _print(source, profile, spec)
        if steps := episodes.rlds_facts(source, profile):
            say(f"# Or, step by step: fl.episodes.steps({source.tfds_folder!r})")
            say()
            episodes.print_episodes(steps)
    elif spec is None:
        raise CommandError(
            f"{paths[0]} has nothing for a spec to read; its type is {profile.describe_types()}"
        )
    else:
        print(spec)


def _print(source: Source, profile: Profile, spec: str | None) -> None:
    coverage = profile.sample.coverage
    splits = [f"{name} {count:,}" for name, count in source.split_lengths().items()]
    skipped = ", ".join(path.rpartition("/")[2] for path in source.skipped[:50])
    print_facts(
        {
            "TFDS folder": source.tfds_folder,
            "Splits": ", ".join(splits),
            "Files": f"{counted(coverage.files, 'file')}, {decimal(coverage.size)}",
            "Left out": shortened(skipped, 200),
            "Format": profile.describe_format(),
            "Records": coverage.describe_count(),
            "Type": profile.describe_types(),
            "Read": profile.sample.describe(),
            "Samples": ", ".join(profile.other_samples),
        }
    )
    titles = ("Context", "Feature list") if profile.feature_lists else ("Feature", "")
    for title, features in zip(titles, (profile.features, profile.feature_lists), strict=True):
        if features:
            say()
            print_table([title, "Kind", "Length", "Missing", "Samples"], map(_row, features))
    if spec is not None:
        print(f"\n{spec}")
    if source.tfds_folder and (names := list(source.split_lengths())):
        say(f"# Or, decoded: fl.load({source.tfds_folder!r}, split={names[0]!r})")


def _row(feature: Feature) -> list[str]:
    return [
        feature.key,
        feature.describe_kind(),
        feature.describe_length(),
        show_share(feature.missing),
        ", ".join(feature.samples),
    ]


def _facts(source: Source, profile: Profile, spec: str | None) -> dict[str, Any]:
    coverage = profile.sample.coverage
    return {
        "tfds_folder": source.tfds_folder,
        "splits": source.split_lengths(),
        "files": coverage.files,
        "missing_shards": coverage.absent,
        "skipped_files": source.skipped,
        "bytes": coverage.size,
        "formats": profile.formats,
        "compressions": profile.compressions,
        "records": coverage.records,
        "records_counted_by": coverage.counted_by,
        "records_read": coverage.read,
        "sampled": not coverage.is_complete,
        "record_types": profile.types,
        "other_records": profile.others,
        "features": {each.key: _feature_facts(each) for each in profile.features},
        "feature_lists": {each.key: _feature_facts(each) for each in profile.feature_lists},
        "spec": spec,
        "spec_parses_every_record": spec is not None and parses_everything(profile),
    }


def _feature_facts(feature: Feature) -> dict[str, Any]:
    statistics = feature.column and feature.column.statistics
    return {
        "kinds": feature.kinds,
        "content": feature.content,
        "length": feature.summary.lengths,
        "steps": feature.summary.steps,
        "present": feature.summary.present,
        "missing_share": feature.missing,
        "range": statistics.bounds if isinstance(statistics, Numbers) else None,
        "not_finite": statistics.not_finite if isinstance(statistics, Numbers) else None,
        "samples": feature.samples,
    }
