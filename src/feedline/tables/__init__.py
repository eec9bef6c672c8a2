"""Tensors that grow, and embedding tables for ids with no known vocabulary."""

from feedline.tables.frozen import FrozenTable
from feedline.tables.generator import TensorGenerator
from feedline.tables.optimizers import FTRL, SGD, Adagrad, Adam, RowWiseAdagrad
from feedline.tables.settings import BloomAdmission, CountAdmission
from feedline.tables.table import EmbeddingTable, Export
from feedline.tables.variable import TensibleVariable

__all__ = [
    "FTRL",
    "SGD",
    "Adagrad",
    "Adam",
    "BloomAdmission",
    "CountAdmission",
    "EmbeddingTable",
    "Export",
    "FrozenTable",
    "RowWiseAdagrad",
    "TensibleVariable",
    "TensorGenerator",
]
