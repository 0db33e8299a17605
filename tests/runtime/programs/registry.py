"""A module of the program that `variables.py` imports."""

OPTIONS = {"rate": 1}
SEEN = []
_connection = None
_connected = False


def connect():
    global _connection, _connected
    if not _connected:
        _connection, _connected = (step for step in "ab"), True
    return next(_connection)


def note(seen=SEEN):
    return seen
