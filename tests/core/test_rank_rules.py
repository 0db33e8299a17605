"""The forms that each TMP6 rule reports, and the correct idioms beside them.

Each program is the body of a rank that has a wrapped model, an optimizer and a sharded loader.
"""

import re
import subprocess
import sys

import pytest

SETUP = """
import contextlib, json, math, random, sys
from pathlib import Path

world = dist.get_world_size()
network = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
model = DDP(network)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
rows = torch.ones(64, 4)
loader = DataLoader(rows, sampler=DistributedSampler(rows, shuffle=False))

def train(batch):
    optimizer.zero_grad()
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
    return loss

"""

PROGRAMS = """
--- collective after an early return
def log(value):
    if rank != 0:
        return
    dist.all_reduce(value)  # expect: TMP601
log(torch.ones(1))
--- a rank leaves the loop, and then raises
diverged = False
for batch in loader:
    loss = model(batch).sum()
    if torch.isnan(loss):
        diverged = True
        break
    loss.backward()
if diverged:
    raise RuntimeError
--- a rank leaves the loop, and waits before it raises
diverged = False
for batch in loader:
    loss = model(batch).sum()
    if torch.isnan(loss):  # expect: TMP603
        diverged = True
        break
    loss.backward()
dist.barrier()
if diverged:
    raise RuntimeError
--- a rank returns, and its caller exits
def step(batch):
    loss = model(batch).sum()
    if torch.isnan(loss):
        return False
    loss.backward()
    return True
for batch in loader:
    if not step(batch):
        sys.exit(1)
--- a subgroup trains a model of its own
learners = dist.new_group([1])
if rank != 0:
    own = DDP(nn.BatchNorm1d(4), process_group=learners)
    own(rows).sum().backward()
--- a function of autograd that gathers
class Gather(torch.autograd.Function):
    @staticmethod
    def forward(context, part):
        parts = [torch.zeros_like(part) for _ in range(world)]
        dist.all_gather(parts, part)
        return tuple(parts)
for batch in loader:
    loss = torch.cat(Gather.apply(model(batch))).sum()
    if torch.isnan(loss):
        continue
    loss.backward()
if rank == 0:
    Gather.apply(rows)  # expect: TMP601
--- a rank puts its own part back among the gathered
part = torch.rand(2)
parts = [torch.zeros_like(part) for _ in range(world)]
dist.all_gather(parts, part)
parts[rank] = part
if torch.cat(parts).mean() > 0.5:
    dist.barrier()
--- a reduced value takes the type of a rank's own
own = torch.rand(1)
total = own.clone()
dist.all_reduce(total)
if total.type_as(own) > 1:
    dist.barrier()
--- an agreed flag takes in the rank's own
stop = torch.rand(1).item() < 0.5
flag = torch.tensor(int(stop))
dist.all_reduce(flag, op=dist.ReduceOp.MAX)
stop |= bool(flag)
if not stop:
    dist.barrier()
--- each part of a batch is broadcast
for batch in loader:
    for part in batch:
        dist.broadcast(part, 0)
    if batch[1].sum() > 0:
        dist.barrier()
--- a recursion reduces each leaf
def reduce_all(tree):
    if isinstance(tree, dict):
        for each in tree.values():
            reduce_all(each)
    else:
        dist.all_reduce(tree)
metrics = {"train": {"loss": torch.rand(1)}}
reduce_all(metrics)
if metrics["train"]["loss"] < 1:
    dist.barrier()
--- a function is mapped over a tree
def reduced(leaf):
    dist.all_reduce(leaf)
    return leaf
if torch.utils._pytree.tree_map(reduced, {"loss": torch.rand(1)})["loss"] < 1:
    dist.barrier()
--- a tensor takes the data of a reduced one
own = torch.rand(1)
total = own.clone()
dist.all_reduce(total)
own.data = total / world
if own < 1:
    dist.barrier()
--- the rank is in the range of all
if rank in list(range(world)):
    dist.barrier()
--- the other ranks catch up with a checkpoint
if rank == 0:
    torch.save(model.state_dict(), "last.pt")
dist.barrier()
if rank != 0:
    model.load_state_dict(torch.load("last.pt"))
for batch in loader:
    train(batch)
--- a store orders a file
store = dist.TCPStore("localhost", 1)
if rank == 0:
    torch.save(rows, "rows.pt")
    store.set("ready", "1")
store.wait(["ready"])
torch.load("rows.pt")
--- the ranks take turns under flock
import fcntl
with open("cache.lock", "a") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not os.path.exists("cache"):
        os.makedirs("cache")
--- collate takes the rank's share
def share(items):
    return torch.stack(items[dist.get_rank() :: dist.get_world_size()])
for batch in DataLoader(rows, 8, collate_fn=share):
    train(batch)
--- collate takes all
for batch in DataLoader(rows, 8, collate_fn=lambda items: torch.stack(items)):  # expect: TMP609
    train(batch)
--- the order of a set is broadcast
names = list({"loss", "accuracy"})
dist.broadcast_object_list(names)
totals = {"loss": torch.ones(1), "accuracy": torch.ones(1)}
for name in names:
    dist.all_reduce(totals[name])
--- a wrapper is told not to broadcast its buffers
if rank == 0:
    model.require_forward_param_sync = False
    with torch.no_grad():
        model(rows)
dist.barrier()
--- a manager that only rank 0 enters
@contextlib.contextmanager
def new_folder():
    os.mkdir("run")
    yield
with new_folder() if rank == 0 else contextlib.nullcontext():
    dist.barrier()
--- a manager that only rank 0 enters, and that waits
class Synced:
    def __enter__(self): ...
    def __exit__(self, *error):
        dist.barrier()  # expect: TMP601
with contextlib.ExitStack() as stack:
    if rank == 0:
        stack.enter_context(Synced())
    print(rank)
--- the rank is in a part of the range of all
if rank in list(range(world))[:1]:
    dist.barrier()  # expect: TMP601
--- an agreed flag beside the rank's own
flag = torch.zeros(1)
dist.all_reduce(flag)
if (flag > 0) | (torch.rand(1) > 0.5):  # expect: TMP603
    dist.barrier()
--- the other ranks load what nobody has saved
if rank != 0:
    model.load_state_dict(torch.load("start.pt"))  # expect: TMP607
for batch in loader:
    train(batch)
--- a function of autograd that gathers, past the wrapper
class Gather(torch.autograd.Function):
    @staticmethod
    def forward(part):
        dist.all_gather(parts := [torch.zeros_like(part) for _ in range(world)], part)
        return torch.cat(parts)
    @staticmethod
    def setup_context(context, inputs, output): ...
for batch in loader:
    Gather.apply(network(batch)).sum().backward()  # expect: TMP606
    optimizer.step()
--- a library's pipeline holds the wrapper
import diffusers
pipeline = diffusers.DiffusionPipeline.from_pretrained("name").to("cpu")
stepper = torch.optim.SGD(pipeline.unet.parameters(), 0.1)
pipeline.unet = DDP(pipeline.unet)
for batch in loader:
    pipeline(batch).sum().backward()
    stepper.step()
--- two wrapped models with a part in common
teacher = DDP(nn.Sequential(network, nn.Linear(4, 1)))
for batch in loader:
    train(batch)
--- a wrapped model that is one of very many
Net = nn.Linear
nets = {'a': Net(4, 1), 'b': Net(4, 1), 'c': Net(4, 1), 'd': Net(4, 1), 'e': Net(4, 1)}
nets.update(f=Net(4, 1), g=Net(4, 1), h=Net(4, 1), i=Net(4, 1), j=Net(4, 1), k=Net(4, 1))
chosen = nets[sys.argv[1]]
if sys.argv[2] == "plain":
    chosen.train()
elif sys.argv[2] == "ddp":
    chosen = DDP(chosen)
stepper = torch.optim.SGD(chosen.parameters(), 0.1)
for batch in loader:
    chosen(batch).sum().backward()
    stepper.step()
--- a list of one device, indexed by the rank
class Binding:
    def bind(self, devices):
        if world > 1:
            self.device = devices[rank]
binding = Binding()
binding.bind([os.environ.get("DEVICE", "0")])
if world > 1:
    print(binding.device)
--- collective under a decorator
def main_only(function):
    def wrapper(*args):
        if dist.get_rank() == 0:
            return function(*args)
    return wrapper
@main_only
def log(value):
    dist.all_reduce(value)  # expect: TMP601
log(torch.ones(1))
--- collective behind a property
class Context:
    @property
    def is_main(self):
        return dist.get_rank() == 0
if Context().is_main:
    dist.broadcast(rows, 0)  # expect: TMP601
--- collective after the others continue
for batch in loader:
    loss = train(batch)
    if rank:
        continue
    dist.reduce(loss, 0)  # expect: TMP601
--- collective on the way out, after an error
try:
    print(rows)
except Exception:
    if rank == 0:
        dist.barrier()
    raise
--- collective after an error that is survived further out
try:
    try:
        print(rows)
    except OSError:
        if rank == 0:
            dist.barrier()  # expect: TMP601
        raise
except OSError:
    pass
--- collective after an error that is survived
try:
    print(rows)
except Exception:
    if rank == 0:
        dist.barrier()  # expect: TMP601
--- collective after the others exit
if rank != 0:
    sys.exit(0)
dist.barrier()  # expect: TMP601
--- collective in a conditional expression
def total(value):
    dist.all_reduce(value)  # expect: TMP601
    return value
shown = total(rows) if rank == 0 else None
--- collective on the last rank
if rank == world - 1:
    dist.barrier()  # expect: TMP601
--- collective on an explicit world group
if rank == 0:
    dist.all_reduce(rows, group=dist.group.WORLD)  # expect: TMP601
--- the wrap on one rank
if rank == 0:
    other = DDP(nn.Linear(1, 1))  # expect: TMP601
--- gather on both sides
if rank == 0:
    parts = [torch.empty(1) for _ in range(world)]
    dist.gather(rows, parts)
else:
    dist.gather(rows)
--- broadcast after an early return
def share(value):
    if rank == 0:
        dist.broadcast_object_list([value])
        return value
    box = [None]
    dist.broadcast_object_list(box)
    return box[0]
share(1)
--- first rank first, as a class
class First:
    def __enter__(self):
        if rank != 0:
            dist.barrier()
    def __exit__(self, *_):
        if rank == 0:
            dist.barrier()
with First():
    print(1)
--- first rank first, switched off
@contextlib.contextmanager
def first(rank):
    if rank not in [-1, 0]:
        dist.barrier()
    yield
    if rank == 0:
        dist.barrier()
if rank == 0:
    with first(-1):
        print(1)
--- ranks in turn
for turn in range(world):
    if turn == rank:
        print(rank)
    dist.barrier()
--- send and receive
if rank == 0:
    dist.send(rows, 1)
else:
    dist.recv(rows, 0)
--- collective that eval turns off
class Norm(nn.Module):
    def forward(self, x):
        if self.training:
            dist.all_reduce(x)
        return x
norm = Norm()
if rank == 0:
    norm.eval()
    norm(rows)
--- state of FSDP on one rank
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
sharded = FSDP(nn.Linear(1, 1))
if rank == 0:
    torch.save(sharded.state_dict(), "a.pt")  # expect: TMP601
--- state of a fully sharded model on one rank
from torch.distributed.fsdp import fully_shard
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
sharded = fully_shard(nn.Linear(1, 1))
if rank == 0:
    sharded.state_dict()
if rank == 0:
    get_model_state_dict(sharded, options=StateDictOptions(full_state_dict=True))  # expect: TMP601
if rank == 0:
    print(sharded.weight.full_tensor())  # expect: TMP601
if rank == 0:
    nn.utils.clip_grad_norm_(sharded.parameters(), 1)  # expect: TMP601
--- distributed checkpoint on one rank
import torch.distributed.checkpoint as dcp
if rank == 0:
    dcp.save({"model": model.state_dict()}, checkpoint_id="a")  # expect: TMP601
--- metric on one rank
from torchmetrics.classification import Accuracy
synced, own = Accuracy(), Accuracy(sync_on_compute=False)
if rank == 0:
    synced.update(rows, rows)
    own.compute()
    Accuracy(distributed_available_fn=lambda: False).compute()
    synced.compute()  # expect: TMP601
--- forward that repeats with gradients
for batch in loader:
    train(batch)
    if rank == 0:
        for row in rows:
            model(row)  # expect: TMP602
--- forward that pairs with the next one
for batch in loader:
    train(batch)
    if rank == 0:
        with torch.no_grad():
            model(rows)
--- forward after all ranks made one
with torch.no_grad():
    model(rows)
    if rank == 0:
        model(rows)
dist.barrier()
--- forward without a broadcast
quiet = DDP(nn.BatchNorm1d(4), broadcast_buffers=False)
if rank == 0:
    quiet(rows)
dist.barrier()
--- forward of a compiled wrapper
compiled = torch.compile(model)
if rank == 0:
    with torch.inference_mode():
        compiled(rows)  # expect: TMP602
dist.barrier()
--- forward of a copy of the inner model
ema = copy.deepcopy(model.module)
if rank == 0:
    ema(rows)
dist.barrier()
--- skip of a batch by its contents
for batch in loader:
    if batch.sum() == 0:  # expect: TMP603
        continue
    train(batch)
--- skip of a NaN
for batch in loader:
    loss = model(batch).sum()
    if not torch.isnan(loss):  # expect: TMP603
        loss.backward()
        optimizer.step()
--- return on a NaN
def step(batch):
    loss = model(batch).sum()
    if math.isnan(loss.item()):  # expect: TMP603
        return
    loss.backward()
for batch in loader:
    step(batch)
--- raise on a NaN
for batch in loader:
    if torch.isnan(train(batch)):
        raise ValueError
--- skip after agreeing
for batch in loader:
    loss = model(batch).sum()
    bad = torch.isnan(loss).float()
    dist.all_reduce(bad)
    if bad.item() > 0:
        continue
    loss.backward()
--- break after reducing views of a loss that is not known to be a tensor
import timm
other = DDP(timm.create_model("a"))
for batch in loader:
    first, second = other(batch), other(batch)
    (first + second).backward()
    dist.all_reduce(first.data)
    dist.all_reduce(second.detach())
    if first < 1 or second < 1:
        break
--- break after a reduce to one rank
for batch in loader:
    loss = train(batch).detach()
    dist.reduce(loss, 0)
    if loss.item() < 1:  # expect: TMP603
        break
--- break under a test of the rank
for batch in loader:
    loss = train(batch)
    if rank == 0:
        if loss.item() < 1:  # expect: TMP603
            break
--- break by a stopper that each rank feeds
class Stopper:
    def __init__(self):
        self.best, self.waited, self.stop = 1e9, 0, False
    def __call__(self, loss):
        if loss < self.best:
            self.best, self.waited = loss, 0
        else:
            self.waited += 1
            if self.waited >= 3:
                self.stop = True
stopper = Stopper()
for batch in loader:
    stopper(train(batch).item())
    if stopper.stop:  # expect: TMP603
        break
--- break on patience
best, waited = 1e9, 0
for epoch in range(9):
    total = 0.0
    for batch in loader:
        total += train(batch).item()
    if total < best:
        best, waited = total, 0
    else:
        waited += 1
    if waited >= 3:  # expect: TMP603
        break
--- break on patience with a reduced loss
best, waited = 1e9, 0
for epoch in range(9):
    total = torch.zeros(1)
    for batch in loader:
        total += train(batch).item()
    dist.all_reduce(total)
    if total.item() < best:
        best, waited = total.item(), 0
    else:
        waited += 1
    if waited >= 3:
        break
--- loop until a local loss is low
loss = 9.0
while loss > 1:  # expect: TMP603
    loss = train(torch.randn(4, 4)).item()
--- loop until rank 0 says so
done = False
while not done:  # expect: TMP603
    loss = train(rows)
    if rank == 0:
        done = loss.item() < 1
--- loop over a count
step = 0
while step < 9:
    train(torch.randn(4, 4))
    step += 1
--- barrier after the best local score
best = 1e9
for batch in loader:
    loss = train(batch).item()
    if loss < best:  # expect: TMP603
        best = loss
        dist.barrier()
--- collective by an unseeded draw
for batch in loader:
    if random.random() < 0.1:  # expect: TMP603
        dist.all_reduce(rows)
--- collective by a seeded draw
random.seed(0)
for batch in loader:
    if random.random() < 0.1:
        dist.all_reduce(rows)
--- break on a flag in a tensor
for batch in loader:
    loss = train(batch)
    stop = torch.zeros(1)
    if rank == 0 and loss.item() < 1:
        stop += 1
    dist.broadcast(stop, 0)
    if stop.item():
        break
--- break on gathered objects
for batch in loader:
    losses = [None] * world
    dist.all_gather_object(losses, train(batch).item())
    if max(losses) < 1:
        break
--- break inside join
with model.join():
    for batch in loader:
        if train(batch).item() < 1:
            break
--- break on a count
for step, batch in enumerate(loader):
    train(batch)
    if step >= 9:
        break
--- skip of a log
for batch in loader:
    if train(batch).item() > 1:
        print("high")
--- loop over a set of keys
metrics = {"a": torch.ones(1), "b": torch.ones(1)}
for name in set(metrics):  # expect: TMP604
    dist.all_reduce(metrics[name])
--- loop over common keys
metrics = {"a": torch.ones(1), "b": torch.ones(1)}
for name in metrics.keys() & {"a", "b"}:  # expect: TMP604
    dist.all_reduce(metrics[name])
--- loops in a fixed order
metrics = {"a": torch.ones(1), "b": torch.ones(1)}
for name in sorted(set(metrics)):
    dist.all_reduce(metrics[name])
for value in metrics.values():
    dist.all_reduce(value)
for source in {0, 1}:
    dist.broadcast(rows, source)
--- None in the tensor's place
rows = dist.all_reduce(rows)  # expect: TMP605
print(rows / world)
--- None that is printed
total = dist.all_reduce(rows)  # expect: TMP605
print(total)
--- None that is never read
_ = dist.all_reduce(rows)
--- reduce of a temporary
count = 3
dist.all_reduce(torch.tensor(count))  # expect: TMP605
--- reduce of views
dist.all_reduce(rows.data)
dist.all_reduce(rows.detach())
dist.all_reduce(rows[0])
dist.all_reduce(rows.float())
--- broadcast into a temporary list
stop = rank == 0
dist.broadcast_object_list([stop])  # expect: TMP605
--- functional result dropped
import torch.distributed.nn.functional as functional
functional.all_reduce(rows)  # expect: TMP605
--- read before the wait
handle = dist.all_reduce(rows, async_op=True)  # expect: TMP605
print(rows.sum())
--- read after the wait
handle = dist.all_reduce(rows, async_op=True)
handle.wait()
print(rows.sum())
--- read after a barrier
dist.all_reduce(rows, async_op=True)
dist.barrier()
print(rows.sum())
--- training through module
for batch in loader:
    model.module(batch).sum().backward()  # expect: TMP606
    optimizer.step()
--- training a copy of the name in a class
class Trainer:
    def __init__(self, net):
        self.net, self.wrapped = net, DDP(net)
        self.optimizer = torch.optim.Adam(net.parameters())
    def step(self, batch):
        self.net(batch).sum().backward()  # expect: TMP606
        self.optimizer.step()
Trainer(nn.Linear(4, 4)).step(rows)
--- training with sync left off
model.require_backward_grad_sync = False
for batch in loader:
    model(batch).sum().backward()  # expect: TMP606
    optimizer.step()
--- training with a scaler
scaler = torch.amp.GradScaler()
for batch in loader:
    with torch.autocast("cuda"):
        loss = network(batch).sum()  # expect: TMP606
    scaler.scale(loss).backward()
    scaler.step(optimizer)
--- a second step that no forward of the wrapper precedes
for batch in loader:
    train(batch)
    model.module(batch).sum().backward()  # expect: TMP606
    optimizer.step()
--- accumulation with a last synced pass
for batch in loader:
    with model.no_sync():
        model(batch).sum().backward()
    model(batch).sum().backward()
    optimizer.step()
--- an extra loss through module
for batch in loader:
    (model(batch).sum() + model.module[0](batch).sum()).backward()
    optimizer.step()
--- gradients reduced by hand
for batch in loader:
    network(batch).sum().backward()
    for parameter in network.parameters():
        dist.all_reduce(parameter.grad)
    optimizer.step()
--- clip on one rank
for batch in loader:
    model(batch).sum().backward()
    if rank == 0:
        nn.utils.clip_grad_norm_(model.parameters(), 1)  # expect: TMP607
    optimizer.step()
--- step on one rank
for batch in loader:
    model(batch).sum().backward()
    if rank == 0:
        optimizer.step()  # expect: TMP607
--- step skipped on a local loss
for batch in loader:
    loss = model(batch).sum()
    loss.backward()
    if loss.item() < 100:
        optimizer.step()  # expect: TMP607
--- load that is broadcast
if rank == 0:
    network.load_state_dict(torch.load("a.pt"))
for parameter in network.parameters():
    dist.broadcast(parameter.data, 0)
train(rows)
--- load with only a flag broadcast later
if rank == 0:
    model.load_state_dict(torch.load("a.pt"))  # expect: TMP607
start = torch.zeros(1)
dist.broadcast(start, 0)
train(rows)
--- load after training
train(rows)
if rank == 0:
    network.load_state_dict(torch.load("a.pt"))
--- epoch set once
sampler = DistributedSampler(rows)  # expect: TMP608
sampler.set_epoch(0)
for epoch in range(3):
    for batch in DataLoader(rows, sampler=sampler):
        train(batch)
--- epoch set on another sampler
sampler = DistributedSampler(rows)  # expect: TMP608
for epoch in range(3):
    loader.sampler.set_epoch(epoch)
    for batch in DataLoader(rows, sampler=sampler):
        train(batch)
--- iterator begun again
shuffled = DataLoader(rows, sampler=DistributedSampler(rows))  # expect: TMP608
batches = iter(shuffled)
for step in range(99):
    try:
        batch = next(batches)
    except StopIteration:
        batches = iter(shuffled)
        batch = next(batches)
    train(batch)
--- batches through a progress bar and a batch sampler
from tqdm import tqdm
sampler = DistributedSampler(rows)  # expect: TMP608
shuffled = DataLoader(rows, batch_sampler=torch.utils.data.BatchSampler(sampler, 4, True))
for epoch in range(3):
    for step, (batch, _) in enumerate(tqdm(shuffled)):
        train(batch.to("cuda"))
--- one pass, and evaluation
shuffled = DataLoader(rows, sampler=DistributedSampler(rows))
for batch in shuffled:
    train(batch)
for epoch in range(3):
    with torch.no_grad():
        for batch in shuffled:
            model(batch)
--- shuffle with no seed
for batch in DataLoader(rows, shuffle=True):
    train(batch)
--- rows split by hand
for batch in DataLoader(rows[rank::world]):
    train(batch)
--- subset by rank
for batch in DataLoader(torch.utils.data.Subset(rows, range(rank, 64, world))):
    train(batch)
--- batch split by hand
for batch in DataLoader(rows):
    train(batch.chunk(world)[rank])
--- ready-made dataset
import torchvision
for batch, _ in DataLoader(torchvision.datasets.MNIST(".")):  # expect: TMP609
    train(batch)
--- read of what rank 0 writes
if rank == 0:
    with open("a.json", "w") as file:
        json.dump({}, file)
settings = json.load(open("a.json"))  # expect: TMP610
--- read through a path
path = Path("out") / "a.txt"
if rank == 0:
    path.write_text("a")
print(path.read_text())  # expect: TMP610
--- read after a step
if rank == 0:
    torch.save(rows, "a.pt")
train(rows)
torch.load("a.pt")
--- own results to one file
losses = [train(batch).item() for batch in loader]
with open("losses.json", "w") as file:  # expect: TMP610
    json.dump(losses, file)
--- own results saved to one file
torch.save([train(batch) for batch in loader], "losses.pt")  # expect: TMP610
--- own results to own files
torch.save([train(batch) for batch in loader], f"losses-{rank}.pt")
with open("log.txt", "a") as file:
    file.write("done")
--- own results to nowhere
torch.save([train(batch) for batch in loader], "/dev/null")
--- asynchronous result that is only kept
kept, part = [], torch.ones(1)
dist.broadcast(part, 0, async_op=True)
kept.append(part)
dist.barrier()
print(part)
--- the same weights to one file
torch.save(model.state_dict(), "a.pt")
--- folder after an assertion about a flag
assert os.getenv("BATCH", "8") == "1"
if not os.path.exists("out"):
    os.makedirs("out")  # expect: TMP610
--- folder after a test
if not os.path.exists("out"):
    os.makedirs("out")  # expect: TMP610
--- folder inside one that only one rank makes
if not os.path.exists("out"):
    os.mkdir("out")  # expect: TMP610
    os.mkdir("out/inner")
--- folder that every rank makes as a file's parent
if rank == 0:
    os.makedirs("out", exist_ok=True)
path = os.path.join("out", f"{rank}.pt")
os.makedirs(os.path.dirname(path), exist_ok=True)
torch.save(1, path)
--- folder that every rank makes as a path's parent
if rank == 0:
    os.makedirs("out", exist_ok=True)
path = Path("out") / f"{rank}.pt"
path.parent.mkdir(exist_ok=True)
torch.save(1, path)
--- folder that one rank makes as a file's parent
path = os.path.join("out", f"{rank}.pt")
if rank == 0:
    os.makedirs(os.path.dirname(path), exist_ok=True)
torch.save(1, path)  # expect: TMP610
--- folder that every rank's writer makes
from torch.utils.tensorboard import SummaryWriter
if rank == 0:
    os.makedirs("out", exist_ok=True)
SummaryWriter("out")
torch.save(1, f"out/{rank}.pt")
--- folder that was made with one inside it, and spelt otherwise
os.makedirs("out/inner", exist_ok=True)
if not os.path.exists("./out/"):
    os.makedirs("./out/")
--- folder of each rank's own file
path = os.path.join("out", "rank{}/a.pt".format(rank))
os.makedirs(os.path.dirname(path))
--- folder whose name only begins like another's
os.makedirs("outer", exist_ok=True)
if not os.path.exists("out"):
    os.makedirs("out")  # expect: TMP610
--- folder whose error is caught
with contextlib.suppress(FileExistsError):
    os.mkdir("out")
--- writer of rank 0 used by all
if rank == 0:
    writer = open("log.txt", "a")
for batch in loader:
    writer.write("a")  # expect: TMP611
--- writer under a stored test
is_main = rank == 0
if is_main:
    writer = open("log.txt", "a")
for step in range(9):
    if step % 2 == 0 and is_main:
        writer.write("a")
--- global of rank 0
def prepare():
    global table
    table = {}
if rank == 0:
    prepare()
print(table)  # expect: TMP611
"""
_, *PARTS = re.split(r"(?m)^--- (.*)\n", PROGRAMS)


@pytest.mark.parametrize("body", PARTS[1::2], ids=PARTS[::2])
def test_a_rank(job, body):
    job(SETUP + body).assert_as_marked()


def test_a_fault_of_ranks_does_not_depend_on_the_loaders_workers(job):
    made = job("""
        model, rows = DDP(nn.Linear(4, 1)), torch.ones(8, 4)
        workers = int(os.environ["WORKERS"])
        loader = DataLoader(rows, sampler=DistributedSampler(rows), num_workers=workers)
        for epoch in range(3):
            for batch in loader:
                model(batch).sum().backward()
        """)
    [finding] = made.findings(select=["TMP608"])
    assert "num_workers" not in finding.message


def test_a_switch_with_several_values_does_not_hide_a_test_of_the_rank(job):
    job("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--logs", default=True)
        parser.add_argument("--debug", action="store_true")
        args = parser.parse_args()
        logs = False if args.debug else args.logs
        if rank == 0 and logs:
            writer = object()
        if logs and rank == 0:
            print(writer)
        """).assert_as_marked()


def test_a_librarys_variable_may_be_none(job):
    made = job("""
        import wandb

        def announce():
            if rank == 0:
                if wandb.run is not None:
                    return
                wandb.init()
            dist.barrier()

        announce()
        """)
    assert "TMP601" not in [each.code for each in made.findings()]


@pytest.mark.parametrize(
    ("step", "marker"),
    [("pass", "  # expect: TMP608"), ("rows = Rows(epoch)", ""), ("rows.shuffle()", "")],
)
def test_a_dataset_that_is_renewed_needs_no_set_epoch(job, step, marker):
    job(f"""
        class Rows(Dataset):
            def __init__(self, shard):
                self.shuffle()

            def shuffle(self):
                self.order = torch.randperm(8)

        model, rows = DDP(nn.Linear(1, 1)), Rows(0)
        rows.shuffle()
        for epoch in range(3):
            {step}
            for batch in DataLoader(rows, sampler=DistributedSampler(rows)):{marker}
                model(batch).sum().backward()
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("sampler", "marker"), [("", ""), ("sampler=DistributedSampler([1])", "  # expect: TMP601")]
)
def test_a_loader_without_a_sampler_has_no_distributed_one(job, sampler, marker):
    job(f"""
        if rank == 0 and isinstance(DataLoader([1], {sampler}).sampler, DistributedSampler):
            dist.barrier(){marker}
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("name", "marker"), [("DistributedDataParallel", ""), ("Other", "  # expect: TMP602")]
)
def test_a_wrapper_is_told_by_the_name_of_its_class(job, name, marker):
    job(f"""
        model = DDP(nn.BatchNorm1d(1))
        inner = model.module if model.__class__.__name__ == "{name}" else model
        if rank == 0:
            inner(torch.ones(2, 1)){marker}
        dist.barrier()
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("tested", "marker"),
    [("ranks", ""), ("listed", ""), ("fixed", "  # expect: TMP611"), ("[0]", "  # expect: TMP611")],
)
def test_each_rank_is_in_one_of_the_groups(job, tested, marker):
    job(f"""
        for ranks in [list(range(dist.get_world_size()))]:
            listed = sorted(ranks)
            fixed = [int(each) for each in os.environ["SAVERS"].split()]
            if rank in {tested}:
                size = len(ranks)
        print(size){marker}
        """).assert_as_marked()


@pytest.mark.parametrize(("made", "marker"), [("out", ""), ("other", "  # expect: TMP610")])
def test_a_folder_that_the_parent_made_is_there(program, made, marker):
    program(f"""
        import os

        def work(rank):
            torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
            if not os.path.exists("out"):
                os.makedirs("out"){marker}

        if __name__ == "__main__":
            os.makedirs("{made}", exist_ok=True)
            mp.spawn(work, nprocs=2)
        """).assert_as_marked()


@pytest.mark.parametrize(("given", "codes"), [("train", []), ("print", ["TMP601"])])
def test_a_library_may_run_what_one_rank_hands_it(job, given, codes):
    made = job(f"""
import wandb

def train():
    dist.barrier()

sweep = input()
if sweep and rank == 0:
    wandb.agent(sweep, function={given})
else:
    if rank != 0:
        train()
""")
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(
    "net",
    ["nn.Linear(1, 1)", "Net()", "transformers.AutoModel.from_pretrained('a')", "elsewhere.make()"],
)
def test_a_batch_that_is_unpacked_is_trained_on(job, net):
    job(f"""
        import elsewhere, transformers

        class Net(nn.Module):
            def forward(self, tokens=None):
                return tokens * 2

        net, rows = DDP({net}), torch.load("rows.pt")
        loader = DataLoader(rows, sampler=DistributedSampler(rows))  # expect: TMP608
        for epoch in range(3):
            for batch in loader:
                net(**batch).sum().backward()
        """).assert_as_marked()


@pytest.mark.parametrize(("call", "mark"), [("wandb.watch", "# expect: TMP606"), ("other.use", "")])
def test_a_wrapper_that_is_only_watched_is_still_bypassed(job, call, mark):
    job(f"""
        import other, wandb

        net = DDP(nn.Linear(1, 1))
        {call}(net)
        net.module(torch.ones(1)).sum().backward()  {mark}
        torch.optim.SGD(net.parameters(), lr=1).step()
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("use", "mark"),
    [
        ("log.flush()", "# expect: TMP611"),
        ("if rank == 0: log.flush()", ""),
        ("if log: log.flush()", ""),
        ("if log is not None: log.flush()", ""),
        ("log and log.flush()", ""),
        ("if hasattr(log, 'flush'): log.flush()", ""),
        ("if elsewhere.is_main(): log.flush()", ""),
        ("print(log.__class__)", ""),
        ("for step in range(3): log.flush()", "# expect: TMP611"),
        ("for row in elsewhere.gathered(): log.flush()", ""),
        ("[log.flush() for row in elsewhere.gathered()]", ""),
    ],
)
def test_none_stands_in_on_the_other_ranks(job, use, mark):
    job(f"""
        import elsewhere

        log = open("log", "w") if rank == 0 else None
        {use}  {mark}
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("path", "mark"),
    [("'out.pt'", "TMP610"), ("f'{sys.argv[1]}.pt'", ""), ("os.getcwd() + '/out.pt'", "")],
)
def test_ranks_may_have_other_arguments_and_working_folders(job, path, mark):
    job(f"""
        import sys
        rows = next(iter(DataLoader([1], sampler=DistributedSampler([1], shuffle=False))))
        torch.save(rows, {path})  # expect: {mark}
    """).assert_as_marked()


@pytest.mark.parametrize("given", ["*batch", "**batch"])
def test_each_part_of_an_unpacked_batch_is_the_ranks_own(job, given):
    job(f"""{SETUP}
def step(inputs, labels):
    if not labels.any():  # expect: TMP603
        return
    train(inputs)

for batch in loader:
    step({given})
""").assert_as_marked()


@pytest.mark.parametrize(("test", "mark"), [("True", "TMP609"), ("not dist.is_initialized()", "")])
def test_there_is_no_group_before_a_program_surely_joins_one(program, test, mark):
    program(f"""
        import torch.distributed as dist

        rows = torch.ones(8, 1)
        shards = torch.utils.data.DistributedSampler
        sampler = shards(rows, shuffle=False) if dist.is_initialized() else None
        loader = DataLoader(rows, sampler=sampler)  # expect: {mark}
        if {test}:
            dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in loader:
            model(batch).sum().backward()
            optimizer.step()
    """).assert_as_marked()


@pytest.mark.executes
def test_torch_refuses_to_join_twice():
    join = "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)"
    code = f"import torch.distributed as dist\n{join}\n{join}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "default process group twice" in run.stderr


@pytest.mark.parametrize(
    ("code", "fixed"),
    [
        ("n = torch.ones(1)\ndist.all_reduce(n, async_op=True)\nprint(n)", "dist.all_reduce(n)"),
        (
            "net = DDP(nn.Linear(1, 1))\nsgd = torch.optim.SGD(net.parameters(), 1)\n"
            "net.module(torch.rand(1)).backward()\nsgd.step()",
            "net(torch.rand(1)).backward()",
        ),
    ],
)
def test_a_fix_that_takes_text_away_leaves_no_space(job, code, fixed):
    job(code).assert_fixed_to(fixed, unsafe_fixes=True)
