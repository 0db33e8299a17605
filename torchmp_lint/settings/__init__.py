"""The choices that shape a run: their schema, and reading and checking them."""
