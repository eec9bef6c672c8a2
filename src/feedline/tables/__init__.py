"""Tensors that grow, and embedding tables for ids with no known vocabulary."""

from feedline.tables.generator import TensorGenerator
from feedline.tables.optimizers import FTRL, SGD, Adagrad, Adam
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
    "TensibleVariable",
    "TensorGenerator",
]
