"""Data for federated learning: typed data specs, example stores and client datasets."""

from feedline.federated.clients import ClientData, write_sqlite
from feedline.federated.data_spec import DataSpec
from feedline.federated.folder_store import FolderStore
from feedline.federated.labels import label_counts, plot_labels
from feedline.federated.partitions import (
    partition_by_key,
    partition_by_shards,
    partition_dirichlet,
    partition_iid,
)
from feedline.federated.protos import ExampleSelector
from feedline.federated.rounds import Round
from feedline.federated.selectors import make_selector
from feedline.federated.stores import ClientStore, ExampleStore, UnknownCollectionError
from feedline.federated.structures import (
    check_data_spec_or_structure,
    example_selectors,
    is_data_spec_or_structure,
    type_signature_of,
)
from feedline.values.specs import format_spec, is_assignable

__all__ = [
    "ClientData",
    "ClientStore",
    "DataSpec",
    "ExampleSelector",
    "ExampleStore",
    "FolderStore",
    "Round",
    "UnknownCollectionError",
    "check_data_spec_or_structure",
    "example_selectors",
    "format_spec",
    "is_assignable",
    "is_data_spec_or_structure",
    "label_counts",
    "make_selector",
    "partition_by_key",
    "partition_by_shards",
    "partition_dirichlet",
    "partition_iid",
    "plot_labels",
    "type_signature_of",
    "write_sqlite",
]
