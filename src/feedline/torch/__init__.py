"""PyTorch adapters."""

from feedline.torch.embedding import Embedding, EmbeddingBag
from feedline.torch.sharded import ShardedTable

__all__ = ["Embedding", "EmbeddingBag", "ShardedTable"]
