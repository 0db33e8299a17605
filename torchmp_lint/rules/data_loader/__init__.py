"""TMP5: DataLoader's workers."""
