"""Trains a small Llama with Hugging Face's Trainer, and resumes on any number of ranks.

    torchrun --nproc-per-node 2 examples/train_huggingface.py [text.txt] --checkpoints run

Each line of the file is an example; given none, the program makes some up. Stop it and run it
again: each step sees the same global batch as in a run that was never stopped.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import transformers

import feedline as fl

LENGTH = 32


def tokenize(line):
    tokens = np.frombuffer(line[:LENGTH].ljust(LENGTH), np.uint8).astype(np.int64)
    return {"input_ids": tokens, "labels": tokens}


def pipeline(path):
    made_up = [f"{n} and {n} are {2 * n}" for n in range(96)]
    lines = fl.TextLineDataset(path) if path else fl.Dataset.from_tensor_slices(made_up)
    return lines.global_shuffle(seed=0).map(tokenize).distribute(12, remainder="drop").prefetch()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()

    transformers.set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=256, num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config)
    settings = transformers.TrainingArguments(
        str(arguments.checkpoints),
        max_steps=arguments.steps,
        gradient_accumulation_steps=2,
        learning_rate=0.001,
        lr_scheduler_type="constant",
        save_steps=3,
        use_cpu=not torch.cuda.is_available(),
        report_to=[],
    )
    loader = fl.torch.Loader(pipeline(arguments.text))
    trainer = transformers.Trainer(model, settings, train_dataset=loader)
    trainer.train(resume_from_checkpoint=any(arguments.checkpoints.glob("checkpoint-*")))
    if trainer.is_world_process_zero():
        print(f"step {trainer.state.global_step} weights {model.lm_head.weight.norm():.4f}")


if __name__ == "__main__":
    main()
