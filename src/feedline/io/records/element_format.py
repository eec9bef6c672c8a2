"""The base of formats whose records are whole elements, and not bytes for the user to parse."""

from abc import abstractmethod

from feedline.io.records.streamed import StreamedFormat
from feedline.values.nest import Nest


class ElementFormat(StreamedFormat):
    @abstractmethod
    def element(self, record: bytes) -> Nest:
        """Raises `ParseError` for a record that holds none."""
