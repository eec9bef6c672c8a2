"""`Loader`: a dataset's elements as tensors, in this process."""

from typing import Any

import torch

from feedline.dataset.dataset import Dataset
from feedline.dataset.loader import BaseLoader
from feedline.machine.ranks import torch_ranks
from feedline.torch.tensors import to_tensors
from feedline.values.nest import Nest


class Loader(BaseLoader):
    """Yields a dataset's elements as tensors, one epoch a loop, and saves its position.

    Tensors share the pipeline's memory. Ragged values become jagged nested tensors and sparse ones
    COO tensors; strings and other objects stay as they are.

    With a `device`, `prefetch` elements (2 unless given) are copied to it ahead of their use.
    `pin_memory` is on by default for a CUDA device, and does nothing without an accelerator.
    """

    def __init__(
        self,
        dataset: Dataset,
        device: torch.device | str | int | None = None,
        *,
        pin_memory: bool | None = None,
        prefetch: int | None = None,
    ) -> None:
        transfer = _Transfer(None if device is None else torch.device(device), pin_memory)
        default = 0 if device is None else 2
        super().__init__(
            dataset, transfer.send, transfer.receive, default if prefetch is None else prefetch
        )

    def _ranks(self) -> tuple[int, int]:
        return torch_ranks()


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
