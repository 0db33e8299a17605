import textwrap

import pytest

import torchmp_lint

SHARE = "torchmp_runtime.share_cuda"


@pytest.fixture
def sender(program):
    def make(main, top="def work(*_):\n    pass\n"):
        start = 'mp.set_start_method("spawn")\nnet = nn.Linear(1, 1).cuda()\n'
        guarded = textwrap.indent(start + textwrap.dedent(main).strip("\n"), "    ")
        return program(f'{textwrap.dedent(top)}\nif __name__ == "__main__":\n{guarded}\n')

    return make


def test_related_arguments_go_in_one_writable_call(sender):
    text = sender(
        """
        sgd = torch.optim.SGD(net.parameters(), lr=1)
        mp.Process(target=work, args=(0, net.share_memory(), sgd)).start()
        """,
        "def work(rank, net, sgd):\n    sgd.step()\n",
    ).fix()
    assert f"args=(0, *{SHARE}(net.share_memory(), sgd, writable=True))" in text


def test_arguments_on_lines_of_their_own_are_each_wrapped(sender):
    made = sender("""
        mp.Process(target=work, args=(
            0,
            net,  # the model
            torch.ones(1).cuda(),
        )).start()
        """)
    made.assert_fixed_to(f"{SHARE}(net),  # the model\n{SHARE}(torch.ones(1).cuda()),")


@pytest.mark.parametrize(
    ("line", "fixed"),
    [
        ("mp.Queue().put((1, net))", "put((1, {}(net)))"),
        ("mp.Pipe()[0].send({'net': net})", "send({{'net': {}(net)}})"),
        ("mp.Pool().map(work, [net] * 3)", "map(work, {}([net] * 3))"),
        ("mp.Pool().map(work, ((net, n) for n in range(3)))", "(({}(net), n) for n in range(3))"),
        ("mp.Pool().starmap(work, zip(range(3), itertools.repeat(net)))", "repeat({}(net))"),
        ("mp.Pool().map(functools.partial(work, net), [1])", "{}(functools.partial(work, net))"),
        ("mp.spawn(work, args=(net,))", "args=({}(net),)"),
    ],
)
def test_each_way_of_sending(sender, line, fixed):
    assert fixed.format(SHARE) in sender(f"import functools, itertools\n{line}").fix()


def test_subclass_that_makes_its_own_tensors_is_wrapped_at_its_start(sender):
    sender(
        "worker = Worker()\nworker.start()",
        """
        class Worker(mp.Process):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(1, 1).cuda()
        """,
    ).assert_fixed_to(f"{SHARE}(worker).start()")


def test_lock_waits_for_share_cuda(sender):
    made = sender(
        "mp.spawn(work, args=(net.share_memory(),), nprocs=2)",
        "def work(rank, net):\n    net.bias.data.add_(1)\n",
    )
    report = torchmp_lint.fix(made.folder, isolated=True, ignore=["TMP401"])
    assert not report.changes
    assert "share_cuda" in report.findings[0].fix_note
    made.assert_fixed_to("with torchmp_runtime.writing(net):")


def test_tuple_of_nothing_else_is_wrapped_whole(sender):
    assert f"put({SHARE}((net, net)))" in sender("mp.Queue().put((net, net))").fix()


def test_write_before_the_launch_does_not_make_it_writable(sender):
    text = sender("""
        for _ in range(3):
            fresh = nn.Linear(1, 1).cuda()
            fresh.load_state_dict(torch.load("weights"))
            mp.spawn(work, args=(fresh,))
    """).fix()
    assert f"{SHARE}(fresh)" in text


def test_tensor_is_detached_before_it_is_shared(sender):
    text = sender("loss = net(torch.ones(1).cuda())\nmp.Queue().put(loss)").fix()
    assert f"put({SHARE}(loss.detach()))" in text


@pytest.mark.parametrize(
    ("lines", "writable"),
    [
        ("with mp.Pool(2) as pool:\n    pool.map(work, [net])\nsgd.step()", False),
        ("p = mp.Process(target=work, args=(net,))\np.start()\np.join()\nsgd.step()", False),
        ("p = mp.Process(target=work, args=(net,))\np.start()\nsgd.step()\np.join()", True),
        ("p = mp.Pool(2, work, (net,))\np.map(work, [1])\nsgd.step()\np.map(work, [1])", True),
        ("mp.Queue().put(net)\nsgd.step()", True),
    ],
)
def test_writable_only_if_a_receiver_can_see_the_write(sender, lines, writable):
    start = "sgd = torch.optim.SGD(net.parameters(), lr=1)\nfor _ in range(3):\n"
    text = sender(start + textwrap.indent(lines, "    ")).fix()
    assert SHARE in text
    assert ("writable=True" in text) == writable


@pytest.mark.parametrize(
    ("state", "codes"), [("cloudpickle.dumps(self.inner)", []), ("self.inner", ["TMP401"])]
)
def test_a_wrapper_that_makes_bytes_sends_a_copy(sender, state, codes):
    wrapper = f"""
        import cloudpickle

        class Wrapper:
            def __init__(self, inner):
                self.inner = inner

            def __getstate__(self):
                return {state}
    """
    made = sender("mp.Process(target=print, args=(Wrapper(net),)).start()", wrapper)
    assert [each.code for each in made.findings()] == codes


def test_a_sampler_stays_in_the_parent(sender):
    text = sender("""
        rows = torch.utils.data.TensorDataset(torch.ones(2).cuda())
        order = torch.utils.data.RandomSampler(rows)
        list(DataLoader(rows, sampler=order, num_workers=2))
        """).fix()
    assert f"DataLoader({SHARE}(rows), sampler=order," in text


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("environment.yml", "dependencies:\n- python=3.7.16", "Python 3.7"),
        ("setup.py", "setup(python_requires='>=3.6.0')", "Python 3.6"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.9,<3.13"', "Python 3.9"),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.8"', "Python 3.8"),
        ("requirements.txt", "torch==1.12.1+cu113", "torch 1.12"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.10"', ""),
        ("requirements.txt", "torch>=1.7\nopencv-python==3.4\nipython==3.2\n# python=3.7", ""),
        ("requirements.txt", 'tomli; python_version == "3.9"', ""),
    ],
)
def test_the_runtime_is_not_for_a_project_that_runs_on_older_releases(sender, name, text, why):
    made = sender("mp.spawn(work, args=(net,))")
    (made.folder / name).write_text(text)
    if why:
        made.assert_unsafe("TMP401", f"the project runs on {why},")
    else:
        assert SHARE in made.fix()
