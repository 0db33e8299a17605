import textwrap

import pytest

import torchmp_lint

LAUNCH = """

if __name__ == "__main__":
    net = nn.Linear(2, 2).share_memory()
    other = nn.Linear(2, 2).share_memory()
    jobs = mp.Queue()
    for rank in range(2):
        mp.Process(target=work, args=(net, other, jobs)).start()
"""


@pytest.fixture
def worker(program):
    """A program in which two processes run this as the body of `work(net, other, jobs)`."""

    def make(body, helpers=""):
        work = "def work(net, other, jobs):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        return program(textwrap.dedent(helpers) + "\n" + work + LAUNCH)

    return make


def test_a_comment_that_closes_a_loop_stays_in_it(worker):
    worker("""
        for weight in net.parameters():
            weight.data.add_(1)
            # weight.data.zero_()
        # done
    """).assert_fixed_to("""
        with torchmp_runtime.writing(net):
            for weight in net.parameters():
                weight.data.add_(1)
                # weight.data.zero_()
        # done
    """)


def test_forward_through_backward_is_one_read(worker):
    worker("""
        sgd = torch.optim.SGD(net.parameters(), lr=1)
        for _ in range(9):
            out = net(torch.ones(2))
            sgd.zero_grad()
            out.sum().backward()
            sgd.step()
    """).assert_fixed_to("""
        for _ in range(9):
            with torchmp_runtime.reading(net):
                out = net(torch.ones(2))
                sgd.zero_grad()
                out.sum().backward()
            with torchmp_runtime.writing(sgd):
                sgd.step()
    """)


def test_span_encloses_the_loop_over_parameters_but_not_the_one_that_repeats(worker):
    worker("""
        for _ in range(9):
            for p in net.parameters():
                p.data.mul_(0.5)
                p.data.add_(1)
    """).assert_fixed_to("""
        for _ in range(9):
            with torchmp_runtime.writing(net):
                for p in net.parameters():
                    p.data.mul_(0.5)
                    p.data.add_(1)
    """)


def test_parameter_loop_in_the_caller_is_enclosed(worker):
    worker(
        """
        for p in net.parameters():
            nudge(p)
        """,
        "def nudge(p):\n    p.data.add_(1)\n",
    ).assert_fixed_to("""
        with torchmp_runtime.writing(net):
            for p in net.parameters():
                nudge(p)
    """)


def test_loop_over_keys_is_a_loop_over_parameters(worker):
    worker("""
        state = net.state_dict()
        for name in state:
            state[name].add_(1)
    """).assert_fixed_to("""
        with torchmp_runtime.writing(net):
            state = net.state_dict()
            for name in state:
                state[name].add_(1)
    """)


def test_aliases_made_outside_the_repeating_loop_are_locked_by_name(worker):
    worker("""
        tensors = list(net.parameters())
        for _ in range(9):
            for p in tensors:
                p.data.add_(1)
    """).assert_fixed_to("""
        for _ in range(9):
            with torchmp_runtime.writing(tensors):
                for p in tensors:
                    p.data.add_(1)
    """)


def test_read_modify_write_is_one_update(worker):
    worker("""
        old = net.weight.data.clone()
        new = old * 0.9
        net.weight.data.copy_(new)
    """).assert_fixed_to("""
        with torchmp_runtime.writing(net):
            old = net.weight.data.clone()
            new = old * 0.9
            net.weight.data.copy_(new)
    """)


def test_state_dict_is_held_through_its_last_use(worker):
    worker("""
        net.bias.data.add_(1)
        jobs.get()
        state = net.state_dict()
        print("saving")
        torch.save(state, "checkpoint")
    """).assert_fixed_to("""
        with torchmp_runtime.reading(net):
            state = net.state_dict()
            print("saving")
            torch.save(state, "checkpoint")
    """)


def test_two_models_are_taken_in_one_call(worker):
    worker("""
        first = torch.optim.SGD(net.parameters(), lr=1)
        second = torch.optim.SGD(other.parameters(), lr=1)
        net(other(torch.ones(2))).sum().backward()
        first.step()
        other(net(torch.ones(2))).sum().backward()
        second.step()
    """).assert_fixed_to("""
        with torchmp_runtime.reading(other, net):
            net(other(torch.ones(2))).sum().backward()
    """)


def test_locks_do_not_nest_through_calls(worker):
    made = worker(
        """
        sgd = torch.optim.SGD(net.parameters(), lr=1)
        out = net(torch.ones(2))
        decay(other)
        out.sum().backward()
        sgd.step()
        jobs.get()
        decay(other)
        """,
        "def decay(layer):\n    layer.weight.data.mul_(0.9)\n",
    )
    made.assert_fixed_to(
        "def decay(layer):\n    layer.weight.data.mul_(0.9)",
        """
        with torchmp_runtime.writing(net, other):
            out = net(torch.ones(2))
            decay(other)
            out.sum().backward()
        """,
        "with torchmp_runtime.writing(other):\n    decay(other)",
    )


def test_closure_of_a_step_gets_no_lock_of_its_own(worker):
    text = worker("""
        search = torch.optim.LBFGS(net.parameters())

        def closure():
            loss = net(torch.ones(2)).sum()
            loss.backward()
            return loss

        search.step(closure)
    """).fix()
    assert text.count("with torchmp_runtime") == 1
    assert "writing(search):\n        search.step(closure)" in text


@pytest.mark.parametrize(("mode", "lock"), [("train", "writing"), ("eval", "reading")])
def test_batch_norm_writes_in_train_mode(program, mode, lock):
    program(f"""
        def act(net):
            net.{mode}()
            net(torch.ones(4, 2))

        if __name__ == "__main__":
            net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).share_memory()
            mp.Process(target=act, args=(net,)).start()
            net.load_state_dict(torch.load("weights"))
    """).assert_fixed_to(f"with torchmp_runtime.{lock}(net):\n    net(torch.ones(4, 2))")


@pytest.mark.parametrize("wait", ["jobs.get()", "jobs.join()", "jobs.put(1)", "input()"])
def test_withheld_if_the_update_waits(worker, wait):
    worker(f"""
        net.weight.data.add_(1)
        {wait}
        net.bias.data.add_(1)
    """).assert_withheld("TMP302", "waits on another process")


def test_withheld_if_a_helper_waits_between_forward_and_backward(worker):
    worker(
        """
        sgd = torch.optim.SGD(net.parameters(), lr=1)
        out = net(torch.ones(2))
        (out * reward(jobs)).sum().backward()
        sgd.step()
        """,
        "def reward(jobs):\n    return jobs.get()\n",
    ).assert_withheld("TMP301", "waits on another process")


def test_withheld_if_the_read_is_the_test_of_a_loop(worker):
    worker("""
        net.weight.data.add_(1)
        while net.weight.sum() < 8:
            time.sleep(0.1)
    """).assert_withheld("TMP302", "whole loop")


def test_withheld_if_a_comprehension_repeats_the_update(worker):
    worker("""
        [net.weight.data.add_(1) for _ in range(1000)]
    """).assert_withheld("TMP302", "whole loop")


def test_withheld_across_a_yield(worker):
    worker(
        "list(updates(net))",
        """
        def updates(net):
            net.weight.data.add_(1)
            yield
            net.bias.data.add_(1)
        """,
    ).assert_withheld("TMP302", "yield")


def test_unknown_call_in_the_span_is_unsafe(worker):
    worker(
        """
        sgd = torch.optim.SGD(net.parameters(), lr=1)
        out = net(torch.ones(2))
        simulator.advance()
        out.sum().backward()
        sgd.step()
        """,
        "import simulator\n",
    ).assert_unsafe("TMP301", "not known")


def test_unknown_call_between_separate_reads_stays_outside(worker):
    worker(
        """
        net.bias.data.add_(1)
        print(net.weight.sum().item())
        simulator.advance()
        print(net.weight.max().item())
        """,
        "import simulator\n",
    ).assert_fixed_to("""
        with torchmp_runtime.reading(net):
            print(net.weight.sum().item())
        simulator.advance()
    """)


def test_suppressed_write_is_not_touched(worker):
    worker("""
        net.weight.data.add_(1)  # noqa: TMP302
        for _ in range(3):
            net.bias.data.add_(1)
    """).assert_withheld("TMP302", "suppressed")


def test_one_line_suites_and_semicolons(worker):
    worker("""
        for n in range(9):
            if n % 2: net.weight.data.add_(1); n += 1
    """).assert_fixed_to("""
        if n % 2:
            with torchmp_runtime.writing(net):
                net.weight.data.add_(1); n += 1
    """)


def test_strings_in_the_span_keep_their_text(worker):
    text = worker('''
        net.weight.data.add_(1)
        print("""one
        two""")
        net.bias.data.add_(1)
    ''').fix()
    assert '        print("""one\n    two""")\n        net.bias' in text


def test_read_in_an_elif_wraps_the_whole_statement(worker):
    worker("""
        net.weight.data.add_(1)
        if jobs is None or time.time() > 0:
            pass
        elif net.bias.sum() > 0:
            print("positive")
    """).assert_fixed_to("""
        with torchmp_runtime.reading(net):
            if jobs is None or time.time() > 0:
    """)


def test_optional_model_is_not_named_where_it_may_be_none(worker):
    made = worker(
        """
        blend(net, other)
        jobs.get()
        blend(net, None)
        """,
        """
        def blend(net, extra):
            net.weight.data.add_(1)
            if extra is not None:
                extra.weight.data.add_(1)
        """,
    )
    made.assert_fixed_to("if extra is not None:\n    with torchmp_runtime.writing(extra):")


def test_holder_is_named_by_its_attribute(program):
    program("""
        class Agent:
            def __init__(self):
                self.policy = nn.Linear(2, 2).share_memory()

            def predict(self):
                return self.policy(torch.ones(2))

        def work(agent):
            sgd = torch.optim.SGD(agent.policy.parameters(), lr=1)
            agent.predict().sum().backward()
            sgd.step()

        if __name__ == "__main__":
            agent = Agent()
            for _ in range(2):
                mp.Process(target=work, args=(agent,)).start()
    """).assert_fixed_to("with torchmp_runtime.reading(agent.policy):")


def test_file_outside_the_paths_given_is_not_edited(program):
    made = program(
        "from work import work\n" + LAUNCH,
        work="def work(net, other, jobs):\n    net.weight.data.add_(1)\n",
    )
    report = torchmp_lint.fix(made.folder / "main.py", isolated=True)
    assert not report.changes
    assert "not under the paths given" in report.findings[0].fix_note


@pytest.mark.parametrize("body", ["time.sleep(0.1)", "pass"])
def test_withheld_if_the_update_polls(worker, body):
    worker(
        f"""
        net.weight.data.add_(1)
        while not os.path.exists("go"):
            {body}
        net.bias.data.add_(1)
        """,
        "import os\n",
    ).assert_withheld("TMP302", "waits for something")


def test_lock_stays_inside_a_method_of_the_local_model(worker):
    worker(
        "Local().push(net, torch.optim.SGD(net.parameters(), lr=1))",
        """
        class Local(nn.Linear):
            def push(self, shared, sgd):
                self(torch.ones(2)).sum().backward()
                shared.weight.grad = self.weight.grad
                sgd.step()
        """,
    ).assert_fixed_to("""
        self(torch.ones(2)).sum().backward()
        with torchmp_runtime.writing(sgd):
            shared.weight.grad = self.weight.grad
            sgd.step()
    """)


@pytest.mark.parametrize("other", ["nn.Identity()", "lambda x: x", "Random()", "torch.relu"])
def test_withheld_if_the_name_is_sometimes_a_thing_without_tensors(program, other):
    program(f"""
        class Random:
            def __call__(self, x):
                return x

        def score(policy):
            return policy(torch.ones(1)).item()

        def work(rank, net):
            net.weight.data.add_(1)
            time.sleep(5)
            score(net)
            score({other})

        if __name__ == "__main__":
            mp.spawn(work, args=(nn.Linear(1, 1).share_memory(),), nprocs=2)
    """).assert_withheld("TMP302", "no expression")


COUNTING = """
    import itertools

    def meet(count):
        while count.value < 2:
            pass

    def work(rank, net, count):
        loss = net(torch.ones(1)).sum()
        {between}
        loss.backward()
        torch.optim.SGD(net.parameters(), lr=1).step()
        with count.get_lock():
            {inside}

    if __name__ == "__main__":
        count = mp.get_context("spawn").Value("i")
        mp.spawn(work, args=(nn.Linear(1, 1).share_memory(), count), nprocs=2)
"""
POLL = "for _ in itertools.count():\n            if count.value: break"
SAVE = "torch.save(net.state_dict(), 'net.pt')"


@pytest.mark.parametrize(
    ("between", "inside", "why"),
    [
        ("meet(count)", "pass", "waits"),
        (POLL, "pass", "waits"),
    ],
)
def test_withheld_if_a_shared_value_could_block_the_span(program, between, inside, why):
    program(COUNTING.format(between=between, inside=inside)).assert_withheld("TMP301", why)


def test_unsafe_if_a_shared_value_is_locked_in_both_orders(program):
    made = program(COUNTING.format(between="loss = loss / count.value", inside=SAVE))
    made.assert_unsafe("TMP301", "takes a value's lock")


@pytest.mark.parametrize(("between", "inside"), [("loss = loss / count.value", "pass"), ("", SAVE)])
def test_shared_value_in_one_order_only_is_safe(program, between, inside):
    assert "writing" in program(COUNTING.format(between=between, inside=inside)).fix()


def test_shared_gradients_are_unsafe(program):
    program("""
        def work(rank, net):
            net(torch.ones(1)).sum().backward()
            torch.optim.SGD(net.parameters(), lr=1).step()

        if __name__ == "__main__":
            net = nn.Linear(1, 1)
            net.weight.grad = torch.zeros(1, 1)
            mp.spawn(work, args=(net.share_memory(),), nprocs=2)
    """).assert_unsafe("TMP301", "gradients")
