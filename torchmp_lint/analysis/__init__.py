"""Runs lowered code abstractly, and records what each process does as a Timeline."""
