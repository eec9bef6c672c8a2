"""`Loader`: a dataset's elements as tensors, in this process."""

import pickle
from typing import Any

import cloudpickle
import torch

from feedline.dataset.dataset import Dataset
from feedline.dataset.division import fitted, require_division
from feedline.dataset.iterator import Iterator
from feedline.dataset.loader import BaseLoader, Epoch, Loop, States
from feedline.dataset.recipe import RecipeChange
from feedline.engine.handle import node_of
from feedline.machine.ranks import Ranks, torch_ranks
from feedline.torch.mesh import data_parallel_ranks
from feedline.torch.tensors import to_tensors
from feedline.torch.trainers import Host, host_for, is_taken_for_data_loader, sampler_for
from feedline.values.nest import Nest

_DEVICE_PREFETCH = 2


class Loader(BaseLoader):
    """Yields a dataset's elements as tensors, one epoch a loop, and saves its position.

    Tensors share the pipeline's memory. Ragged values become jagged nested tensors and sparse ones
    COO tensors; strings and other objects stay as they are.

    With a `device`, `prefetch` elements (2 unless given) are copied to it ahead of their use.
    `pin_memory` is on by default for a CUDA device, and does nothing without an accelerator.
    `workers` adds a `prefetch(workers=)` to the dataset.

    With a `mesh`, a `DeviceMesh`, `distribute` divides among its data-parallel ranks. Lightning,
    Fabric, Accelerate and Hugging Face's `Trainer` take a loader as it is, and supply the ranks.
    """

    def __init__(
        self,
        dataset: Dataset,
        device: torch.device | str | int | None = None,
        *,
        pin_memory: bool | None = None,
        prefetch: int | None = None,
        mesh: Any = None,
        workers: int = 0,
    ) -> None:
        transfer = _Transfer(None if device is None else torch.device(device), pin_memory)
        default = 0 if device is None else _DEVICE_PREFETCH
        depth = default if prefetch is None else prefetch
        super().__init__(dataset, transfer.send, transfer.receive, depth, workers)
        self._given = device, pin_memory, prefetch
        self._host = Host(self)
        self._data_ranks: Ranks | None = None
        self._has_mesh = False
        if mesh is not None:
            ranks = data_parallel_ranks(mesh)
            require_division(self._stage, ranks, "the mesh")
            self._divide(ranks, "the mesh", allows_whole=False)
            self._has_mesh = True

    def _ranks(self) -> Ranks:
        return torch_ranks()

    def _divide(
        self, ranks: Ranks, origin: str, allows_whole: bool = True, is_alone: bool = False
    ) -> None:
        if not self._has_mesh and ranks != self._data_ranks:
            written = node_of(self.dataset, "dataset")
            processes = 1 if is_alone else self._ranks()[1]
            self._replan(fitted(written, ranks, processes, origin, allows_whole))
            self._data_ranks = ranks

    def _default_to(self, device: torch.device) -> None:
        """Sends elements to a trainer's device, unless the loader was given one."""
        given_device, pin_memory, prefetch = self._given
        if given_device is None and device.type != "cpu":
            transfer = _Transfer(device, pin_memory)
            self._replan(self._stage)  # Whatever was read ahead is in the wrong place.
            self._transfer.send, self._transfer.receive = transfer.send, transfer.receive
            self._transfer.depth = _DEVICE_PREFETCH if prefetch is None else prefetch

    def _hosted(self) -> Host:
        """The trainer that is calling, or else the last that did."""
        self._host = host_for(self, self._host)
        return self._host

    def __iter__(self) -> Loop:
        return self._hosted().loop()

    def _epoch_to_loop(self) -> Epoch:
        if self._host.is_evaluating():  # The position is that of training.
            return Epoch(Iterator(self._stage, 0), 0, self._transfer)
        return super()._epoch_to_loop()

    def __len__(self) -> int:
        self._hosted()
        return super().__len__()

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position that was restored inside it is kept."""
        super().set_epoch(self._hosted().own_epoch(epoch))

    def state_dict(self) -> dict[str, str]:
        """The position after the last element received; after an epoch's end, the next's start.

        Ranks share a key only if any one's value suits all. Lightning gets the keys of all ranks.
        """
        return self._hosted().state()

    def load_state_dict(self, state: States, strict: bool = True) -> RecipeChange:
        """Makes the next loop, or the one under way, continue from a state.

        Given the states of several ranks, in a list or merged into one dict, it takes its own.
        `strict` and the result are those of `Iterator.load_state_dict`.
        """
        host = self._hosted()
        report = super().load_state_dict(state, strict)
        host.after_load()
        return report

    def __getstate__(self) -> dict[str, Any]:
        """Trainers that spawn their ranks pickle the loader, with its functions."""
        position = self._position_for_copy()
        state = vars(self) | {"_latest": None, "_looped": None, "_host": None}
        del state["_transfer"]
        saved = position and (position.epoch, position.state())
        return {"parts": cloudpickle.dumps((state, saved))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, position = pickle.loads(state["parts"])
        device, pin_memory, prefetch = attributes["_given"]
        Loader.__init__(
            self, attributes["dataset"], device, pin_memory=pin_memory, prefetch=prefetch
        )
        vars(self).update(attributes, _host=self._host)
        if position is not None:
            self._restore(*position)

    # What Accelerate and Fabric ask of a loader. A real subclass of `DataLoader` would be rebuilt
    # by Lightning, with arguments that mean nothing here.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if not is_taken_for_data_loader():
            return type(self)
        self._hosted()
        return torch.utils.data.DataLoader

    @property
    def _is_accelerate_prepared(self) -> bool:
        """With this, Accelerate neither shards nor dispatches it."""
        self._hosted()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    @property
    def sampler(self) -> Any:
        return sampler_for(self)


class _Transfer:
    """Copies to CUDA run on a stream of their own, so that they overlap the model's work."""

    def __init__(self, device: torch.device | None, pin_memory: bool | None) -> None:
        self.device = device
        is_cuda = device is not None and device.type == "cuda"
        self.stream = torch.cuda.Stream(device) if is_cuda else None  # type: ignore[no-untyped-call]
        wanted = is_cuda if pin_memory is None else pin_memory
        self.pins = wanted and getattr(torch, "accelerator", torch.cuda).is_available()

    def send(self, element: Nest) -> tuple[Nest, list[torch.Tensor], Any]:
        if self.stream is None:
            return to_tensors(element, self._move), [], None
        consumer = torch.cuda.current_stream(self.stream.device)
        moved: list[torch.Tensor] = []

        def move(tensor: torch.Tensor) -> torch.Tensor:
            if not _is_dense_on_host(tensor):
                with torch.cuda.stream(consumer):  # Sparse tensors have no `record_stream`.
                    return tensor.to(consumer.device)
            # Only a copy of our own is sure to stay as it is until the GPU has read it.
            source = _pinned_copy(tensor) if self.pins else tensor
            moved.append(source.to(consumer.device, non_blocking=self.pins))
            return moved[-1]

        with torch.cuda.stream(self.stream):
            return to_tensors(element, move), moved, self.stream.record_event()

    def receive(self, sent: tuple[Nest, list[torch.Tensor], Any]) -> Nest:
        element, moved, copied = sent
        if self.stream is not None:
            consumer = torch.cuda.current_stream(self.stream.device)
            consumer.wait_event(copied)
            for tensor in moved:
                tensor.record_stream(consumer)  # Or its memory could be reused while it is read.
        return element

    def _move(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.pins and _is_dense_on_host(tensor):
            tensor = _pinned_copy(tensor)
        return tensor if self.device is None else tensor.to(self.device)


def _is_dense_on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested


def _pinned_copy(tensor: torch.Tensor) -> torch.Tensor:
    """`pin_memory` would keep the gaps of a view, and refuses one whose items overlap."""
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor)
