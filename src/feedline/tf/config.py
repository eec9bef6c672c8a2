"""`tf.config`. Programs call it to keep TensorFlow off their GPUs, which feedline never uses."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from feedline.tf.missing import refusing

__getattr__ = refusing("tf.config")


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] * (device_type in (None, "CPU"))


def _no_effect(*args: Any, **kwargs: Any) -> None:
    """The setting concerns devices or thread pools that feedline does not have."""


get_visible_devices = list_logical_devices = list_physical_devices
set_visible_devices = set_soft_device_placement = run_functions_eagerly = _no_effect

experimental = SimpleNamespace(
    enable_op_determinism=_no_effect,
    get_visible_devices=get_visible_devices,
    list_logical_devices=list_logical_devices,
    list_physical_devices=list_physical_devices,
    set_memory_growth=_no_effect,
    set_visible_devices=_no_effect,
)
threading = SimpleNamespace(
    set_inter_op_parallelism_threads=_no_effect, set_intra_op_parallelism_threads=_no_effect
)
