"""`feedline convert`. Every table passes through pyarrow batches; records can also be copied."""
