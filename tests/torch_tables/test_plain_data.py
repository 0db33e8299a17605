"""A fix counts on the runtime to carry a global only if the runtime takes it for plain data."""

import warnings

import pytest

import torchmp_lint
from torchmp_runtime._plain_data import survey

IMPORTS = """
import collections, json, logging, math, os, pathlib, random, re, sys, time, typing
import numpy as np, torch
"""
PROGRAM = """{imports}
import torch.multiprocessing as mp

def fit():
    torch.ones(1, requires_grad=True).backward()

def work():
    fit()
    print(VALUE)

if __name__ == "__main__":
    fit()
    VALUE = {value}
    mp.Process(target=work).start()
"""
VALUES = """\
torch.topk(torch.ones(3), 2)
torch.ones(3).sort()
torch.ones(3, 3).max(1)
torch.linalg.svd(torch.ones(3, 3))
torch.finfo(torch.float32)
torch.iinfo(torch.int32)
np.finfo(np.float32)
np.iinfo(np.int32)
np.linalg.svd(np.ones((3, 3)))
np.linalg.eig(np.ones((3, 3)))
np.unique(np.ones(3), return_counts=True)
np.array(['a', None])
np.array([{'a': 1}])
np.asarray([pathlib.Path('a')])
np.full(3, None)
np.empty(3, object)
np.empty(3, dtype='O')
np.empty(3, dtype='object')
np.empty(3, dtype=np.object_)
np.ones(3).astype(object)
np.ma.masked_array(np.ones(3))
np.ma.masked_invalid(np.ones(3))
np.matrix([[1]])
np.asmatrix([[1]])
np.poly1d([1, 2])
np.polynomial.Polynomial([1, 2])
np.polynomial.Polynomial.fit([1, 2, 3], [1, 2, 3], 1)
np.polyfit([1, 2, 3], [1, 2, 3], 1)
np.vectorize(abs)
np.frompyfunc(abs, 1, 1)
np.random.SeedSequence(1)
np.random.SeedSequence(1).spawn(2)
np.random.PCG64(1)
np.random.get_state()
np.rec.array([(1, 2)])
np.ones(3).flat
np.ones(3).flags
np.ones(3).ctypes
np.ones(3).view(np.recarray)
np.ndindex(2, 2)
np.ndenumerate(np.ones(3))
np.nditer(np.ones(3))
np.broadcast(np.ones(3), 1)
np.s_[1:2]
np.meshgrid([1], [2])
np.histogram([1, 2])
np.datetime64('2020-01-01')
np.char.array(['a'])
np.errstate(all='ignore')
np.lib.stride_tricks.sliding_window_view(np.ones(3), 2)
time.localtime()
time.gmtime(0)
time.strptime('2020', '%Y')
time.get_clock_info('time')
os.stat('.')
os.uname()
os.times()
os.environ.copy()
os.environ.items()
os.getloadavg()
os.sched_getaffinity(0)
pathlib.Path('.').stat()
pathlib.Path('a/b').parts
random.getstate()
random.SystemRandom()
re.compile('a').match('a')
re.compile('a').finditer('a')
re.compile('a').findall('a')
{'a': 1}.keys()
{'a': 1}.items()
{'a': 1}.values()
collections.Counter('ab').elements()
collections.Counter('ab').most_common()
memoryview(b'a')
object()
iter([1])
reversed([1])
enumerate([1])
zip([1], [2])
map(str, [1])
slice(1, 2)
ValueError('a')
str.maketrans('a', 'b')
'a{}'.format
torch.ones(3).storage()
torch.ones(3).untyped_storage()
torch.ones(3).shape
torch.ones(3).layout
torch.ones(3).to_mkldnn()
torch.empty(3, device='meta')
torch.sparse_coo_tensor([[0]], [1.0], (2,))
torch.nested.nested_tensor([torch.ones(2)])
torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)
torch.nn.utils.rnn.pack_sequence([torch.ones(2)])
torch.nn.Linear(1, 1).state_dict()
torch.nn.Linear(1, 1).parameters()
torch.nn.Linear(1, 1).load_state_dict({}, strict=False)
torch.nn.LazyLinear(1)
torch.nn.Buffer(torch.ones(1))
torch.nn.LSTM(1, 1)
torch.nn.TransformerEncoderLayer(2, 1, 2)
torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(2, 2))
torch.quasirandom.SobolEngine(2)
torch.distributions.Normal(0.0, 1.0)
torch.distributions.constraints.interval(0, 1)
torch.no_grad()
torch.autocast('cpu')
torch.vmap(torch.sin)
torch.func.grad(torch.sin)
torch.futures.Future()
torch.get_rng_state()
torch.profiler.schedule(wait=1, warmup=1, active=1)
torch.utils.data.random_split([1, 2], [1, 1])
torch.utils.data.SequentialSampler([1])
torch.optim.swa_utils.AveragedModel(torch.nn.Linear(1, 1))
torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
torch.masked.masked_tensor(torch.ones(1), torch.tensor([True]))
torch.histogram(torch.ones(3), 2)
torch.__version__
logging.getLogger('a').getChild('b')
logging.getLogger('a').handlers
json.loads('{"a": 1}')
math.frexp(2.0)
torch.manual_seed(1)
[torch.channels_last, torch.strided]
[typing.Optional[int]]
[torch.distributed.ReduceOp.SUM]
np.array([['a', 1], ['b', None]])[:, 0]
{'rate': 1, 'pool': torch.nn.functional.max_pool2d}
{'rate': 1, 'reduce': np.mean}
[sys.stdout]
[sys.version_info]
torch.eye(3).to_sparse()
""".splitlines()


def has_safe_fix(folder, value):
    (folder / ".git").mkdir()
    (folder / "main.py").write_text(PROGRAM.format(imports=IMPORTS, value=value))
    [fix] = [e.fix for e in torchmp_lint.check(folder, isolated=True) if e.code == "TMP101"]
    return fix is not None and fix.applicability is torchmp_lint.Applicability.SAFE


@pytest.mark.parametrize("value", VALUES)
def test_what_the_runtime_leaves_behind_has_no_safe_fix(tmp_path, value):
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(f"{IMPORTS}\nvalue = {value}", names)
    assert survey(names["value"]).is_plain or not has_safe_fix(tmp_path, value)


@pytest.mark.parametrize(
    ("value", "is_safe"),
    [
        ("torch.ones(3).topk(2)", True),
        ("{'rate': 1, 'layer': torch.nn.ReLU, 'dtype': torch.half}", True),
        ("[len, np.float32]", True),
        ("torch.zeros(10, 784)", True),
        ("int(os.getenv('ROWS', 10)) * 2", True),
        ("torch.zeros(int(os.getenv('ROWS', 10)), 784)", False),
        ("np.sqrt(int(os.getenv('ROWS', 10)))", True),
        ("np.random.rand(int(os.getenv('ROWS', 10)))", False),
        ("np.zeros(int(os.getenv('ROWS', 10)))", False),
    ],
)
def test_plain_data_has_a_safe_fix_unless_a_setting_gives_its_size(tmp_path, value, is_safe):
    assert has_safe_fix(tmp_path, value) == is_safe
