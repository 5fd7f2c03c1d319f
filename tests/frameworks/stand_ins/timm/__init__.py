"""A stand-in: importing timm needs torchvision, and so a much larger build of PyTorch."""
