"""Lightning's `Trainer` and Fabric, in one process."""

import gc
import pickle
import weakref

import lightning
import pytest
import torch
from support.trainers import (
    EPOCHS,
    STEPS,
    Run,
    assert_goes_on,
    global_batches,
    lightning_module,
    lightning_saver,
    lightning_trainer,
    with_fabric,
    with_lightning,
)

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("limit", [{}, {"max_steps": STEPS}], ids=["epochs", "steps"])
@pytest.mark.parametrize("validates", [False, True], ids=["plain", "validating"])
@pytest.mark.parametrize("kind", ["sized", "unsized", "endless"])
def test_fit_resumes_from_a_save_in_any_hook(tmp_path, kind, validates, limit):
    options = {"kind": kind, "validates": validates, **limit}
    unbroken = with_lightning(tmp_path, **options)
    assert_goes_on([unbroken], 0, kind)
    assert len(unbroken.checkpoints) > STEPS
    for path, seen in unbroken.checkpoints.items():
        assert_goes_on([with_lightning(None, path, **options)], seen, kind)


@pytest.mark.parametrize("kind", ["sized", "unsized"])
@pytest.mark.parametrize("first", ["2-batch-end", "5-batch-end", "5-epoch-end"])
def test_a_resumed_run_s_own_checkpoints_resume(tmp_path, kind, first):
    seen = with_lightning(tmp_path, kind=kind).checkpoints[path := f"{tmp_path}/{first}.ckpt"]
    for again, more in with_lightning(tmp_path / "again", path, kind).checkpoints.items():
        assert_goes_on([with_lightning(None, again, kind)], seen + more, kind)


@pytest.mark.parametrize("place", ["epoch-end", "fit-end"])
@pytest.mark.parametrize(("steps", "seen"), [(1, 2), (3, 5), (7, 12)])
def test_a_run_that_stopped_at_max_steps_goes_on(tmp_path, steps, seen, place):
    with_lightning(tmp_path, max_steps=steps)
    assert_goes_on([with_lightning(None, tmp_path / f"{seen}-{place}.ckpt")], seen)


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_a_schedule_that_asks_for_the_number_of_steps_does_not_spoil_a_resume(tmp_path, kind):
    unbroken = with_lightning(tmp_path, kind=kind, asks=True, max_steps=100)
    assert unbroken.extra == (STEPS if kind == "sized" else 100)
    assert_goes_on([unbroken], 0, kind)
    for name in "2-batch-end", "5-epoch-end", "7-batch-end":
        resumed = with_lightning(None, tmp_path / f"{name}.ckpt", kind, asks=True, max_steps=100)
        assert_goes_on([resumed], int(name[0]), kind)


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_a_batch_whose_step_failed_comes_again(tmp_path, kind):
    class Failing(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if len(run.batches) == 9:
                raise KeyError

        def on_exception(self, trainer, *_):
            trainer.save_checkpoint(tmp_path / "failed.ckpt")

    run = Run()
    with pytest.raises(KeyError):
        lightning_trainer(callbacks=[Failing()]).fit(
            lightning_module(run), fl.torch.Loader(run.pipeline(kind))
        )
    resumed = with_lightning(tmp_path, tmp_path / "failed.ckpt", kind)
    assert_goes_on([resumed], 9, kind)
    assert_goes_on([with_lightning(None, tmp_path / "3-batch-end.ckpt", kind)], 12, kind)


@pytest.mark.parametrize("kind", ["sized", "unsized"])
@pytest.mark.parametrize("source", ["same", "new", "changing"])
def test_reloading_gives_each_epoch_its_own_order(tmp_path, kind, source):
    def fit(folder, start=None):
        run = Run()
        same = fl.torch.Loader(run.pipeline(kind))
        make = {
            "same": lambda _: same,
            "new": lambda _: fl.torch.Loader(run.pipeline(kind)),
            "changing": lambda epoch: fl.torch.Loader(run.pipeline(kind).take(100 + epoch)),
        }
        lightning_trainer(
            reload_dataloaders_every_n_epochs=1, callbacks=[lightning_saver(run, folder)]
        ).fit(lightning_module(run, make_loader=make[source]), ckpt_path=start)
        return run

    unbroken = fit(tmp_path)
    assert unbroken.batches == global_batches()
    for path, seen in unbroken.checkpoints.items():
        assert fit(None, path).batches == global_batches()[seen:], path


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_limited_epochs_resume_from_a_validation_inside_them(tmp_path, kind):
    options = {"kind": kind, "validates": True, "limit_train_batches": 4, "val_check_interval": 2}
    expected = [batch for place, batch in enumerate(global_batches()) if place % 5 < 4]
    unbroken = with_lightning(tmp_path, **options)
    assert unbroken.batches == expected
    assert f"{tmp_path}/2-validation-end.ckpt" in unbroken.checkpoints
    for path, seen in unbroken.checkpoints.items():
        assert with_lightning(None, path, **options).batches == expected[seen:], path


def test_short_epochs_are_no_looks_and_a_callback_s_loop_is_its_own():
    class Sampling(lightning.Callback):
        def on_train_epoch_end(self, *_):
            assert [batch.tolist() for batch in other] == [[0, 1], [2]]

    run, other = Run(), fl.torch.Loader(fl.Dataset.range(3).batch(2))
    loader = fl.torch.Loader(run.pipeline())
    next(iter(loader))
    lightning_trainer(limit_train_batches=1, callbacks=[Sampling()]).fit(
        lightning_module(run), loader
    )
    assert run.batches == global_batches()[::5]


def test_combined_loaders_resume_with_the_shorter_one_cycling(tmp_path):
    def fit(folder, start=None):
        run, short = Run(), []
        module = lightning_module(run)
        step = module.training_step

        def training_step(batch, batch_idx):
            short.append(batch["short"].tolist())
            return step(batch["long"], batch_idx)

        module.training_step = training_step
        loaders = {
            "short": fl.torch.Loader(fl.Dataset.range(6).shuffle(6, seed=1).batch(3)),
            "long": fl.torch.Loader(run.pipeline()),
        }
        lightning_trainer(callbacks=[lightning_saver(run, folder)]).fit(
            module, loaders, ckpt_path=start
        )
        return run, short

    unbroken, short = fit(tmp_path)
    for path, seen in unbroken.checkpoints.items():
        resumed, rest = fit(None, path)
        assert (resumed.batches, rest) == (global_batches()[seen:], short[seen:]), path


def test_a_checkpoint_without_the_loader_s_state_goes_on_only_between_epochs(tmp_path):
    for path in with_lightning(tmp_path).checkpoints:
        checkpoint = torch.load(path, weights_only=True)
        del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
        torch.save(checkpoint, path)
    assert_goes_on([with_lightning(None, tmp_path / "5-epoch-end.ckpt")], 5)
    with pytest.raises(fl.CheckpointError, match="holds no state of this feedline loader"):
        with_lightning(None, tmp_path / "2-batch-end.ckpt")


def test_predict_takes_a_loader():
    found = lightning_trainer().predict(lightning_module(Run()), fl.torch.Loader(Run().pipeline()))
    assert [batch.tolist() for batch in found] == global_batches()[:5]


def test_a_loader_is_pickled_with_its_functions_and_position():
    loader = fl.torch.Loader(Run().pipeline())
    list(loader)
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    seen = [batch["ids"].tolist() for _ in range(copy.epoch, EPOCHS) for batch in copy]
    assert seen == global_batches()[5:]


def test_fabric_resumes_from_every_save(tmp_path):
    unbroken = with_fabric(tmp_path)
    assert_goes_on([unbroken], 0)
    for path, seen in unbroken.checkpoints.items():
        assert_goes_on([with_fabric(None, path)], seen)


def test_a_loader_outlives_its_trainer_and_does_not_keep_the_model():
    module, loader = lightning_module(Run()), fl.torch.Loader(Run().pipeline())
    lightning_trainer(max_epochs=1).fit(module, loader)
    module = weakref.ref(module)
    gc.collect()
    assert module() is None
    assert [batch["ids"].tolist() for batch in loader] == global_batches()[5:10]
    loader = weakref.ref(loader)
    assert loader() is None


@pytest.mark.parametrize("kind", ["sized", "unsized"])
def test_validating_on_the_training_loader_leaves_its_position_alone(tmp_path, kind):
    def fit(start):
        run = Run()
        loader = fl.torch.Loader(run.pipeline(kind))
        trainer = lightning_trainer(callbacks=[lightning_saver(run, None if start else tmp_path)])
        trainer.fit(lightning_module(run), loader, loader, ckpt_path=start)
        return run

    unbroken = fit(None)
    assert len(unbroken.batches) == len(global_batches())
    for path, seen in unbroken.checkpoints.items():
        assert fit(path).batches == unbroken.batches[seen:]
