"""Accelerate, in one process."""

import pytest
import torch
from accelerate.state import AcceleratorState
from accelerate.utils import DataLoaderConfiguration
from support.trainers import (
    Net,
    Run,
    assert_goes_on,
    global_batches,
    new_accelerator,
    with_accelerate,
)

import feedline as fl


def ids(batches):
    return [batch["ids"].tolist() for batch in batches]


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_load_state_resumes_from_every_save(tmp_path, kind):
    unbroken = with_accelerate(tmp_path, kind=kind)
    assert_goes_on([unbroken], 0, kind)
    for path, seen in unbroken.checkpoints.items():
        assert_goes_on([with_accelerate(None, path, kind)], seen, kind)


def test_a_save_after_the_last_batch_resumes_in_the_next_epoch(tmp_path):
    with_accelerate(tmp_path)
    accelerator = new_accelerator()
    _, loader = accelerator.prepare(Net(Run()), fl.torch.Loader(Run().pipeline()))
    accelerator.load_state(tmp_path / "5-step")
    loader.set_epoch(1)
    assert ids(loader) == global_batches()[5:10]


def test_the_last_batch_is_known_through_an_evaluation_that_is_cut_short():
    accelerator, ends = new_accelerator(), []
    train, held_out = accelerator.prepare(*(fl.torch.Loader(Run().pipeline()) for _ in range(2)))
    for _ in train:
        for _ in held_out:
            break
        ends.append(accelerator.gradient_state.end_of_dataloader)
    assert ends == [False] * 4 + [True]
    assert not accelerator.gradient_state.in_dataloader


def test_batches_go_to_the_accelerator_s_device_unless_that_is_turned_off():
    accelerator = new_accelerator()
    AcceleratorState().device = torch.device("meta")
    looked_at = fl.torch.Loader(Run().pipeline(), prefetch=3)
    next(iter(looked_at))
    assert [batch["ids"].is_meta for batch in accelerator.prepare(looked_at)] == [True] * 5
    for loader, placement in (
        (fl.torch.Loader(Run().pipeline(), "cpu"), True),
        (fl.torch.Loader(Run().pipeline()), False),
    ):
        assert (
            ids(accelerator.prepare(loader, device_placement=[placement])) == global_batches()[:5]
        )


def test_several_loaders_are_saved_beside_a_data_loader(tmp_path):
    def prepare():
        accelerator = new_accelerator(
            dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=True)
        )
        first = fl.torch.Loader(fl.Dataset.range(4).batch(1))
        other = torch.utils.data.DataLoader(range(4))
        return accelerator, accelerator.prepare(first, other, fl.torch.Loader(Run().pipeline()))

    accelerator, loaders = prepare()
    for count, loader in enumerate(loaders, 1):
        assert len(list(zip(range(count), loader, strict=False))) == count
    accelerator.save_state(tmp_path)
    accelerator, loaders = prepare()
    accelerator.load_state(tmp_path)
    assert [len(list(loader)) for loader in loaders] == [3, 2, 2]


def test_what_would_lose_the_position_is_refused(tmp_path):
    accelerator = new_accelerator()
    accelerator.save_state(tmp_path)
    loader = accelerator.prepare(fl.torch.Loader(Run().pipeline()))
    with pytest.raises(fl.CheckpointError, match="prepare it after load_state"):
        accelerator.load_state(tmp_path)
    with pytest.raises(fl.FeedlineError, match="skip_first_batches"):
        accelerator.skip_first_batches(loader, 2)
    accelerator.save_state(tmp_path)
    (path,) = tmp_path.glob("feedline_*")
    path.write_text(path.read_text()[:-9])
    with pytest.raises(fl.CheckpointError, match=f"{path.name} is damaged"):
        accelerator.load_state(tmp_path)


def test_a_loader_that_was_only_registered_still_loads(tmp_path):
    accelerator, loader = new_accelerator(), fl.torch.Loader(Run().pipeline())
    accelerator.register_for_checkpointing(loader)
    next(iter(loader))
    accelerator.save_state(tmp_path)
    accelerator, loader = new_accelerator(), fl.torch.Loader(Run().pipeline())
    accelerator.register_for_checkpointing(accelerator.prepare(loader))
    accelerator.load_state(tmp_path)
    assert ids(loader) == global_batches()[1:5]
