"""What libraries make that pickle refuses, beside the locks, files and pools that have a kind."""

from __future__ import annotations

from ...timeline.facts import Refusal

_LIST = "make a list of it first."
IN_WORKER = "make it in the worker, or drop it in `__getstate__`."

VIEW = Refusal("a view of a dictionary", _LIST, goes_by_value=True)
GENERATOR = Refusal("a generator", _LIST)
CACHE = Refusal("a cache around a bound method", IN_WORKER, goes_by_value=True)
SCRIPTED = Refusal("a TorchScript module", "script or load it in the worker.")
NAMED_TUPLE = Refusal(
    "a named tuple that its module lacks under that name",
    "assign the class to its own name, at the top level of a module.",
    goes_by_value=True,
)
ROW = Refusal(
    "a row of `itertuples()`",
    'pass it `name=None`, or use `to_dict("records")`.',
    goes_by_value=True,
)
FOLDER_ENTRY = Refusal("an entry of `os.scandir`", "keep its `path` instead.")

_MAKERS = {
    "glob.iglob os.walk": GENERATOR,
    "os.scandir re.finditer": Refusal("an iterator", _LIST),
    "csv.reader csv.writer csv.DictWriter": Refusal("a `csv` reader or writer", IN_WORKER),
    "sqlite3.connect": Refusal("a database connection", IN_WORKER),
    "mmap.mmap": Refusal("a memory map", IN_WORKER),
    "tempfile.TemporaryFile tempfile.NamedTemporaryFile": Refusal("an open file", IN_WORKER),
    "tqdm.tqdm": Refusal("a progress bar", "update it in the parent alone.", goes_by_value=True),
    "types.MappingProxyType": Refusal("a read-only mapping", "send a `dict`.", goes_by_value=True),
    "torch.jit.load": SCRIPTED,
}
_KNOWN_BY_NAME = """
    threading.local weakref.ref struct.Struct subprocess.Popen random.SystemRandom ctypes.CDLL
    logging.FileHandler torch.utils.tensorboard.SummaryWriter tensorboardX.SummaryWriter
    cv2.createCLAHE cv2.SIFT_create cv2.ORB_create cv2.VideoWriter
    """

MADE_BY = {name: row for names, row in _MAKERS.items() for name in names.split()} | {
    name: Refusal(f"what `{name}` made", IN_WORKER) for name in _KNOWN_BY_NAME.split()
}
GENERATOR_METHODS = ("glob", "rglob", "iterrows")
"""Those of a path and of a table."""
VIEW_METHODS = ("keys", "values", "items")
MAKE_DICTIONARIES = frozenset(
    """json.load json.loads yaml.load yaml.safe_load yaml.full_load pickle.load torch.load
    collections.Counter""".split()
)
"""What these give, or a part of that, is a `dict` if it is asked for a view."""

_SUBMODULES = ("numpy.random", "torch.nn", "torch.nn.functional")
GLOBALS = {name: Refusal.of_module(name) for name in _SUBMODULES} | {
    name: Refusal(f"`{name}`", "look it up where it is used.", goes_by_value=True)
    for name in ("os.environ", "sys.stdout", "sys.stderr")
}
