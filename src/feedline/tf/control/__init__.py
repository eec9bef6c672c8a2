"""Control flow and wrappers, which TensorFlow has directly under `tf`."""

__all__: list[str] = []
