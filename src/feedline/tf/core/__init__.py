"""Tensors, ops and tracing, on which the namespaces are built."""
