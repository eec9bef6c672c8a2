"""One small job in each trainer. A run saves wherever its trainer can, and notes what it saw."""

import math
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import torch

import feedline as fl

EXAMPLES, BATCH, EPOCHS, ACCUMULATED = 19, 4, 3, 2
"""Five batches an epoch: the last is short, uneven on two ranks, and an optimizer step alone."""
STEPS = EPOCHS * 3
UNUSED = {"text": b"that the model does not take"}


@dataclass
class Run:
    batches: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    """How many batches had been seen at each step of the optimizer."""
    checkpoints: dict = field(default_factory=dict)
    """How many had been seen at each."""
    made: list = field(default_factory=list)
    """The examples that the pipeline computed."""
    extra: object = None

    def pipeline(self, kind="sized", extras=UNUSED):
        def example(number):
            self.made.append(int(number))
            return {"ids": number, "labels": np.float32(number), **extras}

        ds = fl.Dataset.range(EXAMPLES).global_shuffle(seed=0)
        if kind == "unsized":
            ds = ds.filter(lambda _: True)
        if kind == "endless":
            ds = ds.repeat()
        return ds.map(example).distribute(BATCH)


def global_batches(kind="sized"):
    ds = fl.Dataset.range(EXAMPLES).global_shuffle(seed=0)
    if kind == "endless":
        return [batch.tolist() for batch in ds.repeat().batch(BATCH).take(STEPS * ACCUMULATED)]
    return [batch.tolist() for epoch in range(EPOCHS) for batch in ds.batch(BATCH).iterator(epoch)]


def optimizer_steps(kind="sized"):
    if kind == "endless":
        return list(range(ACCUMULATED, STEPS * ACCUMULATED + 1, ACCUMULATED))
    return [5 * epoch + seen for epoch in range(EPOCHS) for seen in (2, 4, 5)]


def joined(runs):
    return [list(chain(*step)) for step in zip(*(run.batches for run in runs), strict=True)]


def assert_goes_on(runs, seen, kind="sized"):
    """The ranks' runs are the rest of an unbroken one, after `seen` batches."""
    expected = global_batches(kind)[seen:]
    assert joined(runs) == expected
    for run in runs:
        assert [seen + count for count in run.steps] == [
            count for count in optimizer_steps(kind) if count > seen
        ]
    if kind == "sized":  # Nothing was replayed, and no rank computed another's rows.
        assert sum(len(run.made) for run in runs) == sum(map(len, expected))


class Net(torch.nn.Module):
    def __init__(self, run):
        super().__init__()
        self.weight, self.run = torch.nn.Parameter(torch.ones(())), run

    def forward(self, ids, labels):
        if self.training:
            self.run.batches.append(ids.tolist())
        return {"loss": labels.mean() + 0 * self.weight, "logits": ids}


class Counting(torch.optim.SGD):
    def __init__(self, parameters, run):
        super().__init__(parameters, 1.0)
        self.run = run

    def step(self, closure=None):
        loss = super().step(closure)
        self.run.steps.append(len(self.run.batches))
        return loss


def lightning_module(run, asks_for_steps=False, make_loader=None):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(run)

        def training_step(self, batch, _):
            return self.net(batch["ids"], batch["labels"])["loss"]

        def validation_step(self, batch, _):
            pass

        def predict_step(self, batch, _):
            return batch["ids"]

        def train_dataloader(self):
            return make_loader(self.current_epoch)

        def configure_optimizers(self):
            if asks_for_steps:
                run.extra = self.trainer.estimated_stepping_batches
            return Counting(self.parameters(), run)

    return Module()


def lightning_trainer(**options):
    import lightning

    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    defaults = {"max_epochs": EPOCHS, "accumulate_grad_batches": ACCUMULATED}
    return lightning.Trainer(
        accelerator="cpu", enable_checkpointing=False, **quiet, **defaults | options
    )


def lightning_saver(run, folder):
    import lightning

    class Saver(lightning.Callback):
        def save(self, trainer, place):
            at_step = (run.steps or [0])[-1] == len(run.batches)
            if folder is not None and at_step and not trainer.sanity_checking:
                path = str(Path(folder, f"{len(run.batches)}-{place}.ckpt"))
                trainer.save_checkpoint(path)
                run.checkpoints[path] = len(run.batches)

        def on_train_epoch_start(self, trainer, _):
            self.save(trainer, "epoch-start")

        def on_train_batch_end(self, trainer, *_):
            self.save(trainer, "batch-end")

        def on_validation_end(self, trainer, _):
            self.save(trainer, "validation-end")

        def on_train_epoch_end(self, trainer, _):
            self.save(trainer, "epoch-end")

        def on_train_end(self, trainer, _):
            self.save(trainer, "fit-end")

    return Saver()


def with_lightning(folder, start=None, kind="sized", validates=False, asks=False, **options):
    run = Run()
    if kind == "endless":
        options.setdefault("max_steps", STEPS)
    if torch.distributed.is_initialized():
        options |= {"strategy": "ddp", "devices": torch.distributed.get_world_size()}
    trainer = lightning_trainer(callbacks=[lightning_saver(run, folder)], **options)
    held_out = fl.torch.Loader(Run().pipeline()) if validates else None
    loader = fl.torch.Loader(run.pipeline(kind))
    trainer.fit(lightning_module(run, asks), loader, held_out, ckpt_path=start)
    return run


def launched_fabric():
    import lightning

    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    fabric = lightning.Fabric(
        accelerator="cpu", strategy="ddp" if ranks > 1 else "auto", devices=ranks
    )
    fabric.launch()
    return fabric


def with_fabric(folder, start=None):
    run, fabric = Run(), launched_fabric()
    net, loader = Net(run), fl.torch.Loader(run.pipeline())
    model, optimizer = fabric.setup(net, Counting(net.parameters(), run))
    batches = fabric.setup_dataloaders(loader)
    state = {"model": model, "loader": batches, "seen": 0}
    if start is not None:
        fabric.load(start, state)

    def save(place):
        if folder is not None:
            path = str(Path(folder, f"{state['seen']}-{place}.ckpt"))
            fabric.save(path, state)
            run.checkpoints[path] = state["seen"]

    for _ in range(loader.epoch, EPOCHS):
        for batch in batches:
            place = state["seen"] % len(batches) + 1
            state["seen"] += 1
            is_step = place % ACCUMULATED == 0 or place == len(batches)
            with fabric.no_backward_sync(model, enabled=not is_step):
                fabric.backward(model(batch["ids"], batch["labels"])["loss"])
            if is_step:
                optimizer.step()
                save("step")
        save("epoch-end")
    return run


def new_accelerator(**options):
    from accelerate import Accelerator

    return Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATED, **options)


def with_accelerate(folder, start=None, kind="sized", **options):
    run, accelerator = Run(), new_accelerator(**options)
    net = Net(run)
    optimizer = Counting(net.parameters(), run)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / STEPS)
    model, optimizer, loader, scheduler = accelerator.prepare(
        net, optimizer, fl.torch.Loader(run.pipeline(kind)), schedule
    )
    if start is not None:
        accelerator.load_state(start)

    def save(place):
        if folder is not None:
            path = str(Path(folder, f"{len(run.batches)}-{place}"))
            accelerator.save_state(path)
            run.checkpoints[path] = len(run.batches)

    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["ids"], batch["labels"])["loss"])
                optimizer.step()
                scheduler.step()
            if accelerator.sync_gradients:
                save("step")
        save("epoch-end")
    assert schedule.last_epoch == STEPS
    accelerator.wait_for_everyone()
    return run


def new_trainer(run, folder, dataset, trainer_class=None, collator=None, **options):
    import transformers

    defaults = {
        "num_train_epochs": EPOCHS,
        "gradient_accumulation_steps": ACCUMULATED,
        "save_steps": 1,
        "report_to": [],
        "disable_tqdm": True,
    }
    arguments = transformers.TrainingArguments(str(folder), use_cpu=True, **defaults | options)
    net = Net(run)
    return (trainer_class or transformers.Trainer)(
        net,
        arguments,
        data_collator=collator,
        train_dataset=dataset,
        optimizers=(Counting(net.parameters(), run), None),
    )


def with_trainer(folder, start=None, kind="sized", **options):
    run = Run()
    if kind != "sized":
        options["max_steps"] = STEPS
    if start is not None:
        options["save_strategy"] = "no"
    trainer = new_trainer(run, folder, fl.torch.Loader(run.pipeline(kind)), **options)
    trainer.train(start)
    trainer.accelerator.wait_for_everyone()
    for step, seen in enumerate(optimizer_steps(kind)[:-1], 1):
        if (path := Path(folder, f"checkpoint-{step}")).exists():
            run.checkpoints[str(path)] = seen
    return run


def assert_evaluates_each_example_once(folder):
    held_out = fl.torch.Loader(Run().pipeline())
    output = new_trainer(Run(), folder, None).predict(held_out)
    assert output.predictions.tolist() == list(chain(*global_batches()[:5]))
    assert math.isclose(output.metrics["test_loss"], (EXAMPLES - 1) / 2, rel_tol=1e-6)


def language_model_results(folder):
    """The weights and held-out loss of a real model, on data whose last batch is one row."""
    import transformers

    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    )
    tokens = np.random.default_rng(0).integers(16, size=(7, 5))
    ds = fl.Dataset.from_tensor_slices({"input_ids": tokens, "labels": tokens}).distribute(3)
    arguments = transformers.TrainingArguments(
        str(folder), use_cpu=True, optim="sgd", learning_rate=0.5, save_strategy="no", report_to=[]
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=fl.torch.Loader(ds))
    trainer.train()
    output = trainer.predict(fl.torch.Loader(ds))
    assert output.label_ids.tolist() == tokens.tolist()
    return model.state_dict(), output.metrics["test_loss"], torch.from_numpy(output.predictions)
