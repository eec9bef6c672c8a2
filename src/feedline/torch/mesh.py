"""Which dimensions of a `DeviceMesh` divide the data. Only their names can tell."""

from typing import Any

import torch.distributed as dist

from feedline.machine.ranks import Ranks

_DATA = {"batch", "data", "ddp", "dp", "fsdp", "hsdp", "replica", "replicate"}
_MODEL = {"context", "cp", "model", "mp", "pipe", "pipeline", "pp", "seq", "sequence", "sp"}
_MODEL |= {"stage", "tensor", "tp"}


def data_parallel_ranks(mesh: Any) -> Ranks:
    if not hasattr(mesh, "get_coordinate"):
        raise TypeError(f"mesh must be a DeviceMesh, not {type(mesh).__name__}")
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        raise ValueError(f"rank {dist.get_rank()} is not in the mesh")
    names = mesh.mesh_dim_names or [""] * mesh.ndim
    rank, size, names_data = 0, 1, False
    for name, place, count in zip(names, coordinate, mesh.shape, strict=True):
        words = set(name.lower().split("_"))
        is_model = bool(words & _MODEL)
        is_data = bool(words & _DATA) or words == {"shard"} or (mesh.ndim == 1 and not is_model)
        if count > 1 and is_data == is_model:
            raise ValueError(
                f"the name {name!r} does not tell whether that dimension of the mesh divides the "
                'data: pass the one that does, as in mesh=mesh["dp"]'
            )
        if is_data:
            rank, size, names_data = rank * count + place, size * count, True
    if not names_data and mesh.size() < dist.get_world_size():
        raise ValueError(
            f"the mesh has only the model-parallel dimensions {', '.join(names)}, and not every "
            "rank: pass the whole mesh, or its data-parallel dimension"
        )
    return rank, size
