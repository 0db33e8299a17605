"""Finds and repairs the faults of PyTorch with multiprocessing."""
