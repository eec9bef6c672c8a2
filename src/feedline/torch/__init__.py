"""PyTorch adapters."""

from feedline.torch.embedding import (
    Embedding,
    EmbeddingBag,
    EmbeddingBagCollection,
    plain_embedding,
)
from feedline.torch.iterable import IterableDataset
from feedline.torch.loader import Loader
from feedline.torch.sharded import ShardedTable
from feedline.torch.tensors import Ragged

__all__ = [
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "IterableDataset",
    "Loader",
    "Ragged",
    "ShardedTable",
    "plain_embedding",
]
