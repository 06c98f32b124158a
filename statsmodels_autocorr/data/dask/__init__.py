"""Dask frames as shards of whole conversations. Dask itself is imported only when such a frame arrives."""
