"""What exists only because PyTorch reaches into Triton's private parts. Nothing here imports or patches PyTorch."""
