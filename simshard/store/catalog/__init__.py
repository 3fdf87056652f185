"""The catalog: a Parquet row for each sample, and the statistics merged from the rows."""
