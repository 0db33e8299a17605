"""TMP6: the ranks of a torch.distributed program."""
