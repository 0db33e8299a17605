"""The words without which no process is started. The gate reads them, so this imports nothing."""

# A file can start a process only if it has one of these words, and a function only if it calls
# one of those.
LAUNCH_WORDS = (
    b"multiprocessing",
    b"ProcessPoolExecutor",
    b"DataLoader",
    b"torchmp_runtime",
    b"fork(",
    b"fork as ",
    b"os.fork",
)
LAUNCH_CALLS = frozenset(
    {"Process", "Pool", "ProcessPoolExecutor", "DataLoader", "spawn", "start_processes", "fork"}
)

# A program that uses none of these names gives no rule anything to report.
TELLING_NAMES = LAUNCH_CALLS | {"set_start_method", "get_context"}


def launch_calls(code: str) -> frozenset[str]:
    """Those that can be launches in a file. Other things have a `fork` or a `Process` too."""
    others = set()
    if not any(words in code for words in ("os.fork", "from os import", "import os as ")):
        others.add("fork")
    if "psutil.Process(" in code and code.count("psutil.Process(") == code.count("Process("):
        others.add("Process")
    return LAUNCH_CALLS - others
