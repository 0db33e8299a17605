"""Tables of what library code means. Teaching the linter a call is one name in one of them."""
