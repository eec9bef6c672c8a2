"""The stages, one family a file. Each is a `Stage` with the `Cursor` that runs it."""
