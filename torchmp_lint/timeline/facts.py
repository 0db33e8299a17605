"""What the analysis records about an object, beside its attributes and items."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum, IntEnum, auto

from msgspec import Struct


class _Key(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and keys are looked up often.


class Tag(_Key):
    """Says more exactly than its kind what an object is."""

    SET = auto()
    """Its kind is that of a list."""
    SLICE = auto()
    KEYWORDS = auto()
    """The dictionary that a call makes for `**kwargs`."""
    CONFIGURATION = auto()
    """A section of a configuration, or one of its pairs of key and value."""
    GENERATOR = auto()
    """A generator expression, or `parameters()`: it is used up, and does not pickle."""
    LAZY = auto()
    """What `map`, `zip` and their like return: it is used up, but pickles."""
    BATCHES = auto()
    """An iterator over a DataLoader."""
    COUNTER = auto()
    """An integer that counts passes or workers."""
    DRAWN = auto()
    """What a random generator gives. Neither it nor any part of it is None."""
    SAMPLE_INDEX = auto()
    """What a loader gives to `__getitem__`."""
    BOUNDED = auto()
    """A `deque` with a `maxlen`, or a queue with a `maxsize`."""
    STEADY = auto()
    """It stays as it is in one process, as `sys.argv[1]` does. Other ranks may have another."""
    PREPROCESSOR = auto()
    """A library's transform or tokenizer, which is neither None nor false."""
    WORKER_INFO = auto()
    """What `get_worker_info()` gives in a worker, which is neither of those."""
    FIELD = auto()
    """What `dataclasses.field` returns."""
    COMPOSITE = auto()
    """A model of `torch.nn` that has no tensors but those that the program gives it."""
    TRANSPARENT = auto()
    """A library's object that pickles what it holds in the ordinary way."""
    READY_MADE = auto()
    """A model that a library has built whole, or loaded."""
    STORAGE = auto()
    """A bare storage. Its kind is that of a tensor."""
    ARRAY = auto()
    """A NumPy array made from a tensor. Pickling copies it."""
    CHECKPOINT = auto()
    """What `torch.load` returns: it holds epochs and settings, as well as tensors."""
    READ_TEXT = auto()
    """A file that is, or may be, open for reading text."""
    CONVERTED = auto()
    """An option's `type` or `action`, or a JSON reader's hook, may have put anything in it."""
    ARRAY_OR_ARCHIVE = auto()
    """What `numpy.load` makes of a path whose end is not known. An archive does not pickle."""
    HDF5 = auto()
    MEMORY_MAP = auto()
    PROXY = auto()
    """It lives in a manager's process."""
    BARRIER = auto()
    REGISTRY = auto()
    """gymnasium's table of environments."""
    FILE_LOCK = auto()
    OF_PAIR = auto()
    """Part of what a recurrent or attention layer gives. It may be packed, a pair, or None."""
    OF_RECORDS = auto()
    """A shared array of structures or rows, each of which is a view of its memory."""
    REPEATED = auto()
    """A list that `[item] * n` has made."""
    SETTING = auto()
    """A command-line flag that has no default."""
    SHARDED = auto()
    """An FSDP wrapper, as opposed to a DDP one."""
    WRITE_LOCK = auto()
    """The runtime's `writing`, as opposed to its `reading`."""


class State(_Key):
    """The keys of `Obj.state`. Unless it says otherwise, an entry is TRUE or absent."""

    SHARED = auto()
    """A Mark of the event that put the storage in shared memory."""
    DEVICE = auto()
    """A Mark of the event that put it on CUDA."""
    DTYPE = auto()
    """The name of its dtype."""
    FROZEN = auto()
    TRAINING = auto()
    """The argument of the last `train()`."""
    AS_DATASET = auto()
    """What it is if it is a dataset, and not one sample."""
    HANDED_OVER = auto()
    """`share_cuda` has seen it."""
    WRAPPED = auto()
    """It is compiled, scripted or the like, so that pickling it may fail."""
    REFUSED = auto()
    """A Refused, which says why it does not pickle."""
    WRITES_IN_TRAINING = auto()
    """The layer's forward pass changes its own tensors, in train mode."""
    ALWAYS_WRITES = auto()
    """The same in either mode."""
    MOMENTUM = auto()
    OPTIMIZER_STATE_SHARED = auto()
    SEEDED = auto()
    STARTED = auto()
    ALIVE = auto()
    """What `is_alive()` last returned."""
    CONTEXT = auto()
    """The start method of the context that made it."""
    HAS_BUFFER = auto()
    STREAM = auto()
    """For what `cycle` and its like return, the value of unknown type that it goes through."""
    FULLY_SHARDED = auto()
    """`fully_shard` has been applied to the model."""
    SHARDS = auto()
    """A framework has made the loader give each rank its own batches."""
    FILLED_BY_WORKER = auto()
    """This worker has added to a dictionary that it inherited, under a key that is not known."""
    STREAMED = auto()
    """A library's dataset is a stream, which divides itself among a loader's workers."""
    INDEXED = auto()
    """A library's dataset is no stream, so going through it gives every row in any worker."""
    SYNCS_SHUFFLE = auto()
    """Each pass over the loader begins with a broadcast of the generator's state."""
    COMPUTED = auto()
    """The metric has kept the result of its `compute`."""
    OPENED = auto()
    """A Mark of the `PathUse` with which a rank opened the file."""
    ESCAPED = auto()
    """The loader, sampler, wrapper or metric has gone where the analysis does not follow it."""
    AWAITS_BACKWARD = auto()
    """A Mark of the DDP wrapper's forward pass that the next backward pass is to average."""
    FILE_NAME = auto()
    """That of the file which it is a handle on, or the whole text of."""
    TYPE_OF = auto()
    """The setting that it is the `type()` of."""
    CLASS_NAME = auto()
    """The `_target_` that it was instantiated from."""
    ROOT_SECTION = auto()
    """The configuration in which its interpolations are looked up."""
    RESOLVED = auto()
    """A copy of a section, with no interpolation left in it."""
    ELEMENTS = auto()
    """The list that stands for what an unknown iterable yields."""


class ProcessState(_Key):
    """The keys of a process's own state, which its children start from."""

    START_METHOD = auto()
    """NONE until the program chooses one."""
    START_METHOD_FIXED = auto()
    """A Mark of the event after which `set_start_method` raises."""
    START_METHOD_CHECKED = auto()
    SHARING_BY_NAME = auto()
    """A Mark of the choice of the `file_system` strategy."""
    ARGUMENTS = auto()
    """A Const of the program's `Program.arguments`."""
    WORKER_COUNTS = auto()
    """A Const of its `Program.worker_counts`."""
    AFTER_FORK = auto()
    """The list of what `os.register_at_fork` has a child call."""
    OVERRIDES = auto()
    """A Const of its `Program.overrides`."""
    RUN_AS_RANKS = auto()
    """Set if its `Program.is_run_as_ranks`."""
    GUESSES = auto()
    """Likewise of its `Program.guesses`."""
    THREADS = auto()
    GROUP_JOINED = auto()
    GROUP_DESTROYED = auto()
    OPEN_FILES = auto()
    """The limit on them, if the program sets one."""
    DEFAULT_DEVICE = auto()
    HYDRA_FOLDER = auto()
    DATASET = auto()
    """In a DataLoader's worker, its copy of the dataset."""
    UNKNOWN_SHARED_AT = auto()
    """When `share_memory_` was last called on a value that is not known."""


class EnvironmentVariable(Struct, frozen=True):
    """A key of a process's state."""

    name: object


class LibraryGlobal(Struct, frozen=True):
    """A key of a process's state: a variable of a library, by its dotted name."""

    name: str


class LastSeed(Struct, frozen=True):
    """A key of a process's state. Its entry is a Mark of the generator's last `Seed`."""

    generator: GlobalGenerator


class StoredConfiguration(Struct, frozen=True):
    """A key of a process's state: an entry of Hydra's `ConfigStore`, as `group/name`."""

    name: str


SettingKey = ProcessState | EnvironmentVariable | LibraryGlobal | LastSeed | StoredConfiguration


class Template(Struct, frozen=True):
    """A key of `Obj.state`. Its entry is the text, such as `${a.b}`, that an item comes from."""

    key: Hashable


class Assigned(Struct, frozen=True):
    """A key of `Obj.state`. Its entry is a Mark of the last assignment to this slot."""

    slot: Hashable


class Widened(Struct, frozen=True):
    """A key of `Obj.state`. Its entry stands for a constant attribute that a loop may change."""

    name: str
    constant: Hashable


class Item(Struct, frozen=True):
    """A slot: one entry of a container. An attribute's slot is its name."""

    key: Hashable


class Whole(_Key):
    """The slots that stand for all of an object."""

    CONTENTS = auto()
    """Any entry of a container."""
    VALUES = auto()
    """A tensor's values, or a library's object as a whole."""
    PERHAPS = auto()
    """What a call may have changed."""


class Trait(_Key):
    """What a library's decorator has made of a function."""

    STATIC_METHOD = auto()
    CLASS_METHOD = auto()
    PROPERTY = auto()
    KEPT = auto()
    """The property's value is kept on the instance."""
    NO_GRAD = auto()
    CACHED = auto()
    COMPILED = auto()
    """It is scripted, traced or compiled."""
    DISPATCHES = auto()
    """A call may go to another function, which is registered for the argument's type."""
    OTHER_SIGNATURE = auto()
    """It may take other arguments than it declares."""
    TAKES_CONTEXT = auto()
    """Click gives it its context first."""
    TAKES_CONTEXT_OBJECT = auto()
    """Click gives it the context's `obj` first."""


class Reach(_Key):
    """What it takes for a worker to have a setting that its parent made."""

    SPAWN = auto()
    """Nothing: every start method passes it on."""
    RUNTIME = auto()
    """The runtime's context, or an import that makes it again."""
    IMPORT = auto()
    """An import that makes it again."""
    LIBRARY = auto()
    """The same, and only a worker that uses the library would miss it."""
    FORK = auto()
    """A fork. Making it again gives something else."""


class GlobalGenerator(_Key):
    """A library's own generator of random numbers."""

    TORCH = "torch"
    NUMPY = "numpy"
    RANDOM = "random"

    @property
    def survives_fork(self) -> bool:
        """`random` seeds itself anew in a forked child."""
        return self is not GlobalGenerator.RANDOM


class Spread(IntEnum):
    """How a value compares between ranks. A result has the greatest of its operands'."""

    UNKNOWN = 0
    COUNTED = 1
    """It comes from a variable that a loop carries along, such as a count of steps."""
    AGREED = 2
    """It comes from a collective."""
    VARYING = 3
    """It comes from the rank, or from something else that may differ."""
    LOCAL = 4
    """It comes from a rank's own data, or from a flag that one rank has set."""


class Refusal(Struct, frozen=True):
    """A sort of thing that pickle refuses."""

    what: str
    cure: str
    goes_by_value: bool = False
    """Whether cloudpickle or the runtime may take it."""

    @classmethod
    def of_module(cls, name: str) -> Refusal:
        return cls(f"the module `{name}`", "import it where it is used.", goes_by_value=True)
