"""Many files: discovery, the cache, baselines and worker processes."""
