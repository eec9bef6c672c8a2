"""PyTorch adapters."""

from feedline.torch.embedding import Embedding, EmbeddingBag
from feedline.torch.iterable import IterableDataset
from feedline.torch.loader import Loader
from feedline.torch.sharded import ShardedTable
from feedline.torch.tensors import Ragged

__all__ = ["Embedding", "EmbeddingBag", "IterableDataset", "Loader", "Ragged", "ShardedTable"]
