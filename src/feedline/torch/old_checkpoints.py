"""Shows a distributed checkpoint of release 0.1.0 to the load planner in today's layout.

That release put a table's tensors under `table.`, left out those that it had no use for, and had a
scalar handle with no optimizer state. Only the metadata in memory changes, not the folder.
"""

import dataclasses
import re
from typing import Any

import torch

_TABLE = re.compile(r"(.*)_extra_state\.table\.([\w/]+)")
_HANDLE_STATE = re.compile(r"(?:.*\.)?state\.(?:.*\.)?handle\.\w+")


def update_metadata(metadata: Any, state: dict[str, Any]) -> None:
    """`state` is what is to be loaded."""
    from torch.distributed.checkpoint._nested_dict import flatten_state_dict

    saved = metadata.state_dict_metadata
    if not any(name.endswith("table.header") and "_extra_state" not in name for name in saved):
        return
    wanted, renamed = flatten_state_dict(state)[0], {}
    for name, tensor in wanted.items():
        if (found := _TABLE.fullmatch(name)) and f"{found[1]}table.header" in saved:
            old_name, handle = f"{found[1]}table.{found[2].replace('/', '.')}", f"{found[1]}handle"
            renamed[old_name] = name
            saved[name] = saved.get(old_name) or _unstored(tensor, torch.Size([0]))
            if handle in wanted:  # Its value means nothing.
                saved[handle] = _unstored(wanted[handle], wanted[handle].shape)
    for name, tensor in wanted.items():
        is_state = renamed and _HANDLE_STATE.fullmatch(name) and isinstance(tensor, torch.Tensor)
        if is_state and (name not in saved or saved[name].size != tensor.shape):
            saved[name] = _unstored(tensor, tensor.shape)
    metadata.storage_data.update(
        {
            dataclasses.replace(index, fqn=renamed[index.fqn]): place
            for index, place in metadata.storage_data.items()
            if index.fqn in renamed
        }
    )


def _unstored(tensor: torch.Tensor, size: torch.Size) -> Any:
    """An entry from which nothing is read."""
    from torch.distributed.checkpoint.metadata import TensorProperties, TensorStorageMetadata

    return TensorStorageMetadata(TensorProperties(tensor.dtype), size, [])
