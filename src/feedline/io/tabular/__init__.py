"""Tables in CSV and Parquet files. Only Parquet needs pyarrow."""
