"""Running notebooks: one at a time, as a sweep on Dask, or all together as the book."""
