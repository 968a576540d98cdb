"""Partitioned input: file discovery, schema inference across partitions, and map-reduce with Dask."""
