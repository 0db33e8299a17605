"""TMP1: state that does not survive a fork."""
