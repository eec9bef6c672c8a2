"""Rewrites a plan into one that yields the same elements with less work.

One-to-one stages move toward the consumer, past stages that only choose and order elements, and
into a batch. So buffers hold encoded records, and dropped records are never decoded. Users'
functions stay where they were written, except where moving them spares a rank the other ranks'
elements or lets a global shuffle read first and compute after.
"""

from feedline.pipeline.stage import Positional, Stage
from feedline.pipeline.stages.batching import Batch
from feedline.pipeline.stages.deferred import Finish
from feedline.pipeline.stages.distribute import Distribute
from feedline.pipeline.stages.expanding import Expanding
from feedline.pipeline.stages.numbering import Numbering
from feedline.pipeline.stages.one_to_one import Labelled, OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.repeat import Repeat
from feedline.pipeline.stages.shuffle import GlobalShuffle

Split = tuple[Stage, list[OneToOne]]
"""A plan, and the one-to-one stages that have yet to be applied to its elements."""


def plan(stage: Stage) -> Stage:
    if not stage.needs_planning:
        return stage
    if stage._planned is None:
        stage._planned = rejoin(*separate(stage, move_functions=False))
    return stage._planned


def rejoin(core: Stage, steps: list[OneToOne]) -> Stage:
    for step in steps:
        core = step.with_inputs(core)
    return core


def _apply_through(split: Split, must_apply: list[bool]) -> Split:
    """Applies the steps up to the last one that must be applied now."""
    core, steps = split
    count = max((number for number, must in enumerate(must_apply, 1) if must), default=0)
    return rejoin(core, steps[:count]), steps[count:]


def separate(stage: Stage, move_functions: bool) -> Split:
    """Plans a stage, but leaves off the steps that could move further. `rejoin` applies them."""
    if not stage.needs_planning:
        return stage, []
    if isinstance(stage, OneToOne) and (stage.is_movable or move_functions):
        core, steps = separate(stage.input, move_functions)
        return core, [*steps, stage]
    if isinstance(stage, Positional) or (move_functions and isinstance(stage, Prefetch)):
        core, steps = separate(stage.input, move_functions)
        if isinstance(stage, Repeat):
            core, steps = _apply_through((core, steps), [step.depends_on_epoch for step in steps])
        return stage.with_inputs(core), steps
    if isinstance(stage, Numbering) and move_functions:
        core, steps = separate(stage.input, move_functions)
        core = stage.with_inputs(core)
        return core, [Labelled(core, step) for step in steps]
    if isinstance(stage, GlobalShuffle):
        source, steps = separate(stage.input, move_functions=True)
        lookup = stage.expanded(source)
        steps = [lookup, *steps]
        stay = [not (step.is_movable or move_functions) for step in steps]
        return _apply_through((lookup.input, steps), stay)
    if isinstance(stage, Distribute) or (isinstance(stage, Batch) and stage.stacks):
        return stage.with_steps(*separate(stage.input, isinstance(stage, Distribute))), []
    core = stage.with_inputs(*map(plan, stage.inputs))
    if isinstance(core, Expanding) and (deferring := core.deferring()):
        return deferring, [Finish(deferring)]
    return core, []
