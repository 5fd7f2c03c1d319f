"""Many files: discovery, the cache, worker processes and baselines."""
