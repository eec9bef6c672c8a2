"""A rank of two that runs every trainer: `python -m support.trainer_ranks FOLDER`.

It writes what each job gave, or its error, so that one launch serves many tests.
"""

import datetime
import pickle
import sys
import traceback
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from support import trainers
from support.trainers import Run
from torch.distributed.device_mesh import init_device_mesh

import feedline as fl

RUNS = {
    "lightning": trainers.with_lightning,
    "lightning-unsized": partial(trainers.with_lightning, kind="unsized"),
    "fabric": trainers.with_fabric,
    "accelerate": trainers.with_accelerate,
    "trainer": trainers.with_trainer,
}


def resumed_everywhere(run, folder):
    unbroken = run(folder)
    again = Path(folder, "again") if run is trainers.with_trainer else None
    return unbroken, {path: run(again, path) for path in unbroken.checkpoints}


def outcome(action):
    try:
        return action()
    except (ValueError, fl.FeedlineError) as error:
        return f"{type(error).__name__}: {error}"


def first_epoch(batches):
    return [batch["ids"].tolist() for batch in batches]


def with_settings(folder):
    from accelerate.utils import DataLoaderConfiguration

    found = {}
    for name in "dispatch_batches", "split_batches", "use_stateful_dataloader":
        settings = DataLoaderConfiguration(**{name: True})
        found[name] = trainers.with_accelerate(None, dataloader_config=settings)
    return found


def through_data_loaders(folder):
    from accelerate.utils import DataLoaderConfiguration

    def read(ds, dispatch):
        settings = DataLoaderConfiguration(dispatch_batches=dispatch)
        loader = torch.utils.data.DataLoader(fl.torch.IterableDataset(ds), batch_size=2)
        prepared = trainers.new_accelerator(dataloader_config=settings).prepare(loader)
        return [number for batch in prepared for number in batch.tolist()]

    numbers = fl.Dataset.range(8)
    plans = {
        "whole": numbers,
        "distributed": numbers.distribute(4),
        "sharded": numbers.shard(2, dist.get_rank()),
        "unseeded": numbers.shuffle(8),
    }
    found = {
        (name, dispatch): outcome(partial(read, ds, dispatch))
        for name, ds in plans.items()
        for dispatch in (None, False)
    }
    dataset = fl.torch.IterableDataset(Run().pipeline())
    return found, outcome(trainers.new_trainer(Run(), folder, dataset).train)


def with_wrong_divisions(folder):
    def fit(loader):
        trainer = trainers.lightning_trainer(strategy="ddp", devices=2)
        trainer.fit(trainers.lightning_module(Run()), loader)

    uses = [
        fit,
        lambda loader: trainers.launched_fabric().setup_dataloaders(loader),
        lambda loader: trainers.new_accelerator().prepare(loader),
        lambda loader: trainers.new_trainer(Run(), folder, loader).train(),
    ]
    numbers = fl.Dataset.range(8)
    return [
        [outcome(partial(use, fl.torch.Loader(ds))) for use in uses]
        for ds in (numbers.batch(2), numbers.distribute(4, dist.get_rank(), 4))
    ]


def with_states_of_their_own(folder):
    """Each rank stops after two batches of its shard, and its trainer resumes it."""

    def loader():
        numbers = fl.Dataset.range(20).shard(2, dist.get_rank())
        return fl.torch.Loader(numbers.batch(2).map(lambda x: {"ids": x, "labels": x / 1}))

    def after_two(batches):
        assert len(list(zip(range(2), batches, strict=False))) == 2

    def lightning(start):
        run = Run()
        trainer = trainers.lightning_trainer(
            strategy="ddp",
            devices=2,
            max_epochs=1,
            callbacks=[trainers.lightning_saver(run, folder)],
        )
        trainer.fit(trainers.lightning_module(run), loader(), ckpt_path=start)
        return run.batches

    lightning(None)
    found = [lightning(folder / "2-batch-end.ckpt")]

    fabric, saving, loading = trainers.launched_fabric(), loader(), loader()
    after_two(saving)
    fabric.save(folder / "fabric.ckpt", {"loader": saving})
    fabric.load(folder / "fabric.ckpt", {"loader": loading})
    found.append(first_epoch(loading))

    accelerator = trainers.new_accelerator()
    after_two(accelerator.prepare(loader()))
    accelerator.save_state(folder / "accelerate")
    accelerator = trainers.new_accelerator()
    loading = accelerator.prepare(loader())
    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "accelerate")
    found.append(first_epoch(loading))

    trainers.new_trainer(Run(), folder, loader(), num_train_epochs=1).train()
    dist.barrier()
    trainer = trainers.new_trainer(run := Run(), folder, loader(), num_train_epochs=1)
    trainer.train(str(folder / "checkpoint-1"))
    return [*found, run.batches]


def saved_by_rank_0_alone(folder):
    accelerator = trainers.new_accelerator()
    loader = accelerator.prepare(fl.torch.Loader(Run().pipeline()))
    for step, _ in enumerate(loader):
        if step == 1 and accelerator.is_main_process:
            accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    accelerator.load_state(folder)
    return Run(first_epoch(loader))


def evaluated(folder):
    trainers.assert_evaluates_each_example_once(folder)
    accelerator = trainers.new_accelerator()
    loader = accelerator.prepare(fl.torch.Loader(Run().pipeline()))
    return first_epoch(accelerator.gather_for_metrics({"ids": x["ids"]}) for x in loader)


def on_meshes(folder):
    """It saves with two data-parallel ranks, and goes on with two tensor-parallel ones."""
    from lightning.pytorch.strategies import ModelParallelStrategy

    def loader(shape):
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
        return fl.torch.Loader(Run().pipeline(), mesh=mesh)

    saving, loading = loader((2, 1)), loader((1, 2))
    before = first_epoch([next(iter(saving))])
    dcp.save({"input": saving}, checkpoint_id=folder)
    dcp.load({"input": loading}, checkpoint_id=folder)

    run, strategy = Run(), ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    module = trainers.lightning_module(run)
    module.configure_model = lambda: None
    trainer = trainers.lightning_trainer(strategy=strategy, devices=2)
    trainer.fit(module, fl.torch.Loader(run.pipeline()))

    accelerator = trainers.new_accelerator()
    accelerator.state.device_mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    prepared = accelerator.prepare(fl.torch.Loader(Run().pipeline()))
    accelerator.state.device_mesh = None
    return Run(before), first_epoch(loading), run.batches, first_epoch(prepared)


def with_a_sharded_fabric(folder):
    import lightning
    from lightning.fabric.strategies import ModelParallelStrategy
    from torch.distributed.fsdp import fully_shard

    strategy = ModelParallelStrategy(
        lambda net, mesh: fully_shard(net, mesh=mesh["data_parallel"]), 2, 1
    )
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy=strategy)
    fabric.launch()
    model = fabric.setup(torch.nn.Linear(2, 2))
    saving, loading = (fl.torch.Loader(Run().pipeline()) for _ in range(2))
    list(zip(range(2), fabric.setup_dataloaders(saving), strict=False))
    fabric.save(folder, {"model": model, "loader": saving})
    batches = fabric.setup_dataloaders(loading)
    fabric.load(folder, {"model": model, "loader": loading})
    return Run(first_epoch(batches))


def on_one_device(folder):
    trainer, module = trainers.lightning_trainer(devices=1), trainers.lightning_module(Run())
    return [ids.tolist() for ids in trainer.predict(module, fl.torch.Loader(Run().pipeline()))]


def without_a_loader(folder):
    uses = [
        torch.utils.data.DistributedSampler,
        lambda ds: trainers.new_trainer(Run(), folder, ds).train(),
        lambda ds: list(trainers.new_accelerator().prepare(torch.utils.data.DataLoader(ds))),
    ]
    return [outcome(partial(use, Run().pipeline())) for use in uses]


def with_a_rank_left_empty(folder):
    return trainers.language_model_results(folder)


JOBS = {name: partial(resumed_everywhere, run) for name, run in RUNS.items()} | {
    job.__name__: job
    for job in (
        with_settings,
        through_data_loaders,
        with_wrong_divisions,
        with_states_of_their_own,
        saved_by_rank_0_alone,
        evaluated,
        on_meshes,
        with_a_sharded_fabric,
        on_one_device,
        without_a_loader,
        with_a_rank_left_empty,
    )
}


def main(folder):
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    results = {}
    for name, job in JOBS.items():
        try:
            results[name] = job(folder / name)
        except Exception:
            results[name] = RuntimeError(traceback.format_exc())
        dist.barrier()
    (folder / f"rank-{dist.get_rank()}").write_bytes(pickle.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
