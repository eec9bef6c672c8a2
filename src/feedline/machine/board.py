"""Notes that ranks leave for each other, in the store of their PyTorch or JAX process group."""

import sys
from typing import Any, Protocol

from feedline.machine.ranks import framework_ranks


class Board(Protocol):
    def post(self, key: str, text: str) -> None: ...

    def look(self, key: str) -> str:
        """Empty if nothing is posted. It never waits for a note."""


class _TorchBoard:
    def __init__(self, store: Any) -> None:
        self._store = store

    def post(self, key: str, text: str) -> None:
        self._store.set(key, text)

    def look(self, key: str) -> str:
        return str(self._store.get(key).decode()) if self._store.check([key]) else ""


class _JaxBoard:
    def __init__(self, client: Any) -> None:
        self._client = client

    def post(self, key: str, text: str) -> None:
        self._client.key_value_set(f"{key}/note", text, allow_overwrite=True)

    def look(self, key: str) -> str:
        return next((str(text) for _, text in self._client.key_value_dir_get(key)), "")


def board_of_group(least_size: int) -> Board | None:
    data = sys.modules.get("torch.utils.data")
    if (framework_ranks() or (0, 1))[1] < least_size or (data and data.get_worker_info()):
        return None  # A forked worker cannot use its parent's group.
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return _TorchBoard(torch.distributed_c10d._get_default_store())
    client = sys.modules["jax._src.distributed"].global_state.client
    return client and _JaxBoard(client)
