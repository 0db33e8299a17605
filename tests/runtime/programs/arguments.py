"""What a worker receives. Under "fork" each scenario shows that it states fork's meaning."""

import copy
import multiprocessing
import os
import pickle
import threading
import types

import numpy
import torch
from harness import add_one, context, finish, in_worker, main, raises, start, values, zeroed
from torch.nn.utils import parametrizations

import torchmp_runtime


class Tagged(torch.nn.Parameter):
    pass


class Scaled(torch.optim.SGD):
    def __init__(self, parameters):
        super().__init__(parameters, lr=1)
        self.scale = 3


def shared_and_private(ctx):
    shared, private = zeroed().share_memory(), zeroed()
    shared.plain = torch.zeros(1)

    def work(shared, private):
        add_one(shared), add_one(private), shared.plain.add_(1)
        return values(private), private[0].weight.is_shared()

    assert in_worker(ctx, work, shared, private) == ({1}, False)
    assert (values(shared), values(private), shared.plain.item()) == ({1}, {0}, 0)
    assert not private[0].weight.is_shared()


def ties_and_views(ctx):
    def work(base, view, bits, model):
        base.add_(1), model[0].weight.data.add_(2)
        return view.tolist(), bits[0].item() != 0, model[1].weight.sum().item()

    for share in (False, True):
        base, model = torch.zeros(2, 3), zeroed()
        model[1].weight = model[0].weight
        if share:
            base.share_memory_(), model.share_memory()
        answer = in_worker(ctx, work, base, base.t()[1:, 0], base.view(torch.int32)[0], model)
        assert answer == ([1, 1], True, 8)


def numpy_views(ctx):
    def work(groups):
        before = [[each.tolist() for each in group] for group in groups]
        for first, *_ in groups:
            first += 1
        flags = [getattr(each, "flags", {"W": None})["W"] for group in groups for each in group]
        return before, flags, [[each.tolist() for each in group] for group in groups]

    def grid():
        return numpy.arange(24).reshape(2, 3, 4).copy()

    windows = numpy.lib.stride_tricks.sliding_window_view
    cases = [
        (grid(), lambda a: (a, a[1], a.T)),
        (grid(), lambda a: (a[:, 1], a)),
        (grid(), lambda a: (a[:, ::-1, :3], a[1, 1:], a[:0])),
        (numpy.asfortranarray(grid()), lambda a: (a, a[1])),
        (grid().transpose(1, 0, 2).copy("K"), lambda a: (a, a[1])),
        (grid().astype("m8[s]"), lambda a: (a, a[1])),
        (numpy.arange(5), lambda a: (a[1:2], windows(a, 3), numpy.broadcast_to(a, (2, 5)))),
        (torch.zeros(3), lambda t: (t.numpy()[1:], t)),
    ]
    groups = [views(whole) for whole, views in cases]
    assert in_worker(ctx, work, groups) == work(groups)


def autograd_state(ctx):
    weight, frozen = Tagged(torch.ones(2)), torch.nn.Parameter(torch.ones(1), requires_grad=False)
    weight.grad, weight.tag = torch.full((2,), 5.0), "decay"
    weight.register_hook(lambda grad: grad * 10)
    common = torch.nn.Parameter(torch.ones(1))
    common.grad = torch.zeros(1)
    common.share_memory_(), common.grad.share_memory_()

    def work(weight, frozen, common):
        (weight.sum() + common.sum()).backward()
        return weight.grad.tolist(), weight.tag, type(weight) is Tagged, frozen.requires_grad

    assert in_worker(ctx, work, weight, frozen, common) == ([15, 15], "decay", True, False)
    assert (weight.grad.tolist(), common.grad.item()) == ([5, 5], 1)


def unusual_tensors(ctx):
    tensors = [
        torch.empty(0),
        torch.empty(0).share_memory_(),
        torch.tensor([1 + 2j]).conj(),
        torch.eye(2).to_sparse(),
        torch.ones(2, dtype=torch.bfloat16),
        torch.empty(2, device="meta"),
        torch.from_numpy(numpy.arange(3)),
    ]
    if hasattr(torch, "uint16"):
        tensors += [torch.ones(2, dtype=torch.uint16), torch.ones(2, dtype=torch.float8_e4m3fn)]
        tensors[-1].label = "has an attribute"
    assert in_worker(ctx, repr, tensors) == repr(tensors)


def optimizer_and_scheduler(ctx):
    model = zeroed().share_memory()
    optimizer = Scaled(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 + epoch)
    normed = parametrizations.weight_norm(torch.nn.Linear(2, 2))

    def work(model, optimizer, scheduler, normed):
        for parameter in model.parameters():
            parameter.grad = torch.full_like(parameter, optimizer.scale)
        optimizer.step(), scheduler.step(), optimizer.step()
        return normed.weight.tolist()

    assert in_worker(ctx, work, model, optimizer, scheduler, normed) == normed.weight.tolist()
    assert values(model) == {-9}


def other_shared_memory(ctx):
    tensor, raw = torch.zeros(4).share_memory_(), ctx.RawArray("d", 4)
    private = numpy.zeros(2)
    arrays = [tensor[1:].numpy()[::2], numpy.frombuffer(raw)[2:], private]
    mapped = torch.from_file("mapped.bin", shared=True, size=2)
    if hasattr(mapped.untyped_storage(), "filename"):
        arrays.append(mapped)

    def work(arrays):
        for array in arrays:
            array += 1

    in_worker(ctx, work, arrays)
    assert (tensor.tolist(), raw[:], private.tolist()) == ([0, 1, 0, 1], [0, 0, 1, 1], [0, 0])
    assert arrays[-1] is private or mapped.tolist() == [1, 1]


def strategy_changed_after_sharing(ctx):
    models = []
    for strategy in ("file_system", "file_descriptor"):
        torch.multiprocessing.set_sharing_strategy(strategy)
        models.append(zeroed().share_memory())
    addresses = [model[0].weight.data_ptr() for model in models]
    in_worker(ctx, lambda models: list(map(add_one, models)), models)
    assert [values(model) for model in models] == [{1}, {1}]
    assert [model[0].weight.data_ptr() for model in models] == addresses


def initargs(ctx):
    def remember(*models):
        global remembered
        remembered = models

    shared, private = zeroed().share_memory(), zeroed()
    with ctx.Pool(1, remember, (shared, private)) as pool:
        pool.apply(train_remembered)
    assert (values(shared), values(private)) == ({1}, {0})


def train_remembered():
    for model in remembered:
        add_one(model)


def step_hooks_under_a_scheduler(ctx):
    def work(optimizer):
        optimizer.step()
        return optimizer.param_groups[0]["lr"]

    optimizer = torch.optim.SGD(zeroed().parameters(), lr=1)
    optimizer.register_step_pre_hook(lambda stepped, *_: stepped.param_groups[0].update(lr=7))
    torch.optim.lr_scheduler.StepLR(optimizer, 10)
    assert in_worker(ctx, work, optimizer) == 7


def hooks_keep_their_ids_and_handles(ctx):
    def work(layer, removed):
        layer.register_forward_hook(lambda *_: None)
        removed.remove()
        layer.requires_grad_()(torch.ones(1)).backward()
        return layer.weight.grad.item()

    layer = torch.nn.Linear(1, 1)
    layer.weight.register_hook(lambda gradient: gradient * 3)
    removed = layer.weight.register_hook(lambda gradient: gradient * 5)
    layer.register_forward_hook(lambda layer, given, output: output * 2)
    assert in_worker(ctx, work, layer.requires_grad_(False), removed) == 6


def new_hooks_get_new_ids(ctx):
    taken = torch.nn.Identity().register_forward_hook(print).id
    assert in_worker(ctx, lambda: torch.nn.Identity().register_forward_hook(print).id) > taken


def views_of_parameters(ctx):
    def work(weight, transposed, repeated):
        (transposed[0].sum() + repeated.sum()).backward()
        return weight.grad.tolist()

    weight = torch.nn.Parameter(torch.zeros(2, 2))
    assert in_worker(ctx, work, weight, weight.t(), weight[1].expand(3, 2)) == [[1, 0], [4, 3]]


def sparse_leaves(ctx):
    leaves = [each(torch.eye(2)) for each in (torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr)]
    assert in_worker(
        ctx, lambda *e: [t.requires_grad for t in e], *[t.requires_grad_() for t in leaves]
    ) == [True, True]


def dtypes_of_lazy_layers_and_gradients(ctx):
    def work(lazy, half):
        half.sum().backward()
        return lazy(torch.ones(2).double()).dtype, half.grad.dtype

    half = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    half.grad_dtype = torch.float32
    lazy = torch.nn.LazyLinear(1, dtype=torch.float64)
    assert in_worker(ctx, work, lazy, half) == (torch.float64, torch.float32)


def what_torchs_pickling_spoils(ctx):
    def work(layer, inverse):
        return type(layer.activation), inverse(torch.ones(1)).item()

    layer = torch.nn.TransformerDecoderLayer(2, 1, 2, activation=torch.nn.GELU())
    inverse = torch.distributions.ExpTransform().inv
    assert in_worker(ctx, work, layer, inverse) == (torch.nn.GELU, 0)


def forward(self, given):
    return "patched"


def patched_methods_and_shared_closures(ctx):
    def count():
        nonlocal calls
        calls += 1

    layer, calls = torch.nn.Identity(), 0
    layer.forward = forward.__get__(layer)
    given = (layer, count, lambda: calls)
    assert in_worker(ctx, lambda *e: (e[0](1), e[1](), e[2]()), *given) == ("patched", None, 1)


class Lookahead(torch.optim.Optimizer):
    def __init__(self, inner):
        self.inner = inner

    def step(self):
        return self.inner.defaults["lr"]


def optimizer_that_only_wraps_another(ctx):
    assert in_worker(ctx, Lookahead.step, Lookahead(Scaled(zeroed().parameters()))) == 1


def as_under_fork(method):
    ctx = context(method)
    torch.set_num_threads(1)
    for check in (
        step_hooks_under_a_scheduler,
        shared_and_private,
        ties_and_views,
        numpy_views,
        autograd_state,
        unusual_tensors,
        other_shared_memory,
        strategy_changed_after_sharing,
        initargs,
        optimizer_and_scheduler,
        optimizer_that_only_wraps_another,
        hooks_keep_their_ids_and_handles,
        new_hooks_get_new_ids,
        views_of_parameters,
        sparse_leaves,
        what_torchs_pickling_spoils,
        dtypes_of_lazy_layers_and_gradients,
        patched_methods_and_shared_closures,
    ):
        check(ctx)


class Marked(torch.Tensor):
    pass


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, given):
        return given.view_as(given)


def graph_stays_behind():
    def work(doubled):
        with raises(RuntimeError, "its graph stayed there"):
            doubled.sum().backward()
        return doubled.tolist()

    leaf = torch.ones(1, requires_grad=True)
    assert in_worker(context("runtime"), work, leaf * 2) == [2]
    assert in_worker(context("fast"), work, (leaf * 2).as_subclass(Marked)) == [2]
    assert in_worker(context("fast"), lambda each: copy.deepcopy(each).item(), leaf * 2) == 2
    assert in_worker(context("fast"), work, Reversed.apply(leaf)) == [1]


def train(rank, settings, log=None):
    pass


class Keeper(torchmp_runtime.get_context().Process):
    def __init__(self):
        super().__init__()
        self.helper = types.SimpleNamespace(owner=self, steps=(step for step in range(3)))


def patch_that_cannot_travel():
    layer, lock = torch.nn.Identity(), threading.Lock()

    def forward(self, given):
        return lock

    layer.forward = types.MethodType(forward, layer)
    assert in_worker(context("fast"), lambda layer: layer(1), layer) == 1


def unpicklable():
    ctx, lock = context("runtime"), threading.Lock()
    settings = {"name": "a", "parts": [torch.ones(1), types.SimpleNamespace(lock=lock)]}
    with raises(pickle.PicklingError, r"argument 'settings'\['parts'\]\[1\]\.lock .*_thread.lock"):
        start(ctx, train, 0, settings)
    with open(os.devnull) as file, raises(pickle.PicklingError, "argument 'log' .* open file"):
        ctx.Process(target=train, args=(0, {}), kwargs={"log": file}).start()
    with raises(pickle.PicklingError, "target -> lock"):
        start(ctx, lambda: lock)
    with raises(pickle.PicklingError, r"self\.helper\.steps .*generator"):
        Keeper().start()
    with raises(pickle.PicklingError, "argument 'settings' .*Lock comes from a fork context"):
        start(ctx, train, 0, multiprocessing.get_context("fork").Lock())
    with raises(pickle.PicklingError, r"argument 'initargs'\[1\]"):
        ctx.Pool(1, train, (0, lock))
    with ctx.Pool(1) as pool, raises(pickle.PicklingError, "argument 'settings' to a pool"):
        pool.apply(train, (0, lock))
    with ctx.ProcessPoolExecutor(1) as pool, raises(pickle.PicklingError, "argument 'log'"):
        pool.submit(train, 0, {}, log=lock).result()


def use(lock, proxy=None):
    with lock:
        print("used the lock", proxy and proxy[0])


def parent_lets_go():
    ctx = context("runtime")
    with ctx.Manager() as manager:
        finish(start(ctx, use, ctx.Lock(), manager.list([7])))
    start(ctx, use, ctx.Lock())  # The program ends while this worker is still importing torch.


if __name__ == "__main__":
    main(globals())
