"""Decoders: ways to read a feature other than its own."""

from feedline.features.decoders import Decoder, PartialDecoding, SkipDecoding, make_decoder

__all__ = ["Decoder", "PartialDecoding", "SkipDecoding", "make_decoder"]
