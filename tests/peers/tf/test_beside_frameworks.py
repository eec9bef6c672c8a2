import subprocess
import sys

PROGRAM = """
import feedline as fl
import feedline.tf

feedline.tf.install()
import jax
import tensorflow as tf
import torch
import transformers

ids = tf.data.Dataset.range(8).map(lambda n: tf.range(n, n + 4)).batch(4)
config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1)
model = torch.compile(transformers.GPT2LMHeadModel(config), backend="eager")
assert [model(batch).logits.shape for batch in fl.torch.Loader(ids)] == [(4, 4, 16)] * 2
assert sum(jax.jit(jax.numpy.sum)(batch) for batch in fl.jax.Loader(ids)) == 160
assert jax.numpy.asarray(tf.constant([1, 2])).sum() == 3
assert tf is feedline.tf
"""


def test_torch_jax_and_transformers_run_after_install():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
