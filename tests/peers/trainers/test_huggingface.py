"""Hugging Face's `Trainer`, in one process."""

import pytest
import transformers
from support.trainers import (
    STEPS,
    Run,
    assert_evaluates_each_example_once,
    assert_goes_on,
    global_batches,
    new_trainer,
    with_trainer,
)

import feedline as fl


@pytest.mark.parametrize("kind", ["sized", "unsized", "endless"])
def test_train_resumes_from_every_checkpoint(tmp_path, kind):
    unbroken = with_trainer(tmp_path, kind=kind)
    assert_goes_on([unbroken], 0, kind)
    assert len(unbroken.checkpoints) == STEPS - 1
    for path, seen in unbroken.checkpoints.items():
        assert_goes_on([with_trainer(tmp_path, path, kind)], seen, kind)


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_a_save_at_an_epoch_s_end_resumes(tmp_path, kind):
    checkpoints = with_trainer(tmp_path, kind=kind, save_strategy="epoch").checkpoints
    assert list(checkpoints.values()) == [5, 10]
    for path, seen in checkpoints.items():
        assert_goes_on([with_trainer(tmp_path, path, kind)], seen, kind)


@pytest.mark.parametrize("prepares", [False, True])
def test_a_subclass_may_return_the_loader(tmp_path, prepares):
    def train(start):
        class Own(transformers.Trainer):
            def get_train_dataloader(self):
                loader = fl.torch.Loader(run.pipeline(extras={}))
                return self.accelerator.prepare(loader) if prepares else loader

        run = Run()
        new_trainer(run, tmp_path, None, Own).train(start)
        return run

    assert_goes_on([train(None)], 0)
    assert_goes_on([train(str(tmp_path / "checkpoint-4"))], 7)


def test_training_twice_starts_twice_and_evaluates_in_between(tmp_path):
    run = Run()
    trainer = new_trainer(run, tmp_path, fl.torch.Loader(run.pipeline()), save_strategy="no")
    for _ in range(2):
        trainer.train()
        loss = trainer.evaluate(fl.torch.Loader(Run().pipeline()))["eval_loss"]
        assert loss == pytest.approx(9)
    assert run.batches == global_batches() * 2


def test_each_example_is_evaluated_once_with_equal_weight(tmp_path):
    assert_evaluates_each_example_once(tmp_path)


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    with_trainer(tmp_path)
    start = tmp_path / "checkpoint-4"
    with pytest.raises(fl.CheckpointError, match="gradient_accumulation_steps"):
        with_trainer(tmp_path, str(start), gradient_accumulation_steps=1)
    next(start.glob("feedline_*")).unlink()
    with pytest.raises(fl.CheckpointError, match="ignore_data_skip"):
        with_trainer(tmp_path, str(start))
    anew = with_trainer(tmp_path, str(start), ignore_data_skip=True)
    assert anew.batches[:5] == global_batches()[5:10]


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ({"collator": lambda rows: rows}, "data_collator"),
        ({"train_sampling_strategy": "group_by_length"}, "train_sampling_strategy"),
    ],
)
def test_batching_a_second_time_is_refused(tmp_path, setting, name):
    with pytest.raises(ValueError, match=name):
        new_trainer(Run(), tmp_path, fl.torch.Loader(Run().pipeline()), **setting).train()


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_evaluating_on_the_training_loader_leaves_its_position_alone(tmp_path, kind):
    def train(start):
        run = Run()
        loader = fl.torch.Loader(run.pipeline(kind))
        trainer = new_trainer(run, tmp_path, loader, max_steps=STEPS)
        trainer.eval_dataset = loader
        trainer.args.eval_strategy, trainer.args.eval_steps = "steps", 1
        trainer.train(start)
        assert any("eval_loss" in each for each in trainer.state.log_history)
        return run.batches

    assert train(None) == global_batches()
    assert train(str(tmp_path / "checkpoint-1")) == global_batches()[2:]
