"""Array types, progress callbacks, threads and the model matrix. Nothing here imports another layer."""
