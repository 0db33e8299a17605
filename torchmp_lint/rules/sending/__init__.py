"""TMP4: tensors that are sent to another process."""
