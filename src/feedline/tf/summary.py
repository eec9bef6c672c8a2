"""`tf.summary`, which is here only so that modules that name its writer can be imported."""

from feedline.tf.missing import for_annotations, out_of_scope

SummaryWriter = for_annotations("tf.summary.SummaryWriter")


def __getattr__(name: str) -> None:
    raise AttributeError(out_of_scope(f"tf.summary.{name}"))
