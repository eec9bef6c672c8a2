"""Record files, Example parsing and writing, and decoders. None of it needs a `Dataset`."""
