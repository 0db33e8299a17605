"""TMP3: tensors in shared memory."""
