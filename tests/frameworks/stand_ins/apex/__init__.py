"""A stand-in: NVIDIA has removed `apex.amp`, and it needed CUDA."""
