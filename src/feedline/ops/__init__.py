"""The operators, one family a file. Each is a `Node` with the `Step` that runs it."""
