import textwrap

import pytest

SENDER = """
def work(out, done, batches):
    net = nn.Linear(1, 1)
{body}

if __name__ == "__main__":
    mp.Process(target=work, args=(mp.Queue(), mp.Event(), [torch.ones(1)] * 2)).start()
"""
EITHER = "out.put(loss.detach() if torch.is_tensor(loss) else loss)"


@pytest.fixture
def sender(program):
    def make(body, top="", last="done.wait()"):
        lines = textwrap.indent(f"{textwrap.dedent(body).strip()}\n{last}", "    ")
        return program(top + SENDER.format(body=lines))

    return make


def test_tensor_is_detached(sender):
    sender("loss = net(batches[0]).sum()\nout.put(loss)").assert_fixed_to("out.put(loss.detach())")


@pytest.mark.parametrize(
    "total",
    ["loss = 0\nfor x in batches:\n    loss += net(x).sum()", "loss = sum(map(net, batches))"],
)
def test_sum_that_may_stay_zero_is_tested_first(sender, total):
    sender(f"{total}\nout.put(loss)").assert_fixed_to(EITHER)


def test_helper_that_also_sends_other_things(sender):
    sender(
        "report(out, 'starting')\nreport(out, net(batches[0]))",
        top="def report(out, loss):\n    out.put(loss)\n",
    ).assert_fixed_to(EITHER)


def test_call_that_may_give_a_number_is_not_made_twice(sender):
    sender("out.put(sum(map(net, batches)))").assert_withheld("TMP402", "not always a tensor")


def test_detaching_is_unsafe_if_the_sender_may_be_gone(sender):
    sender("out.put(net(batches[0]))", last="").assert_unsafe("TMP402", "sender has exited")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("x = net(batches[0])\nout.put(x if batches else net.weight)", "leaf"),
        ("x = net.weight\nif time.time():\n    x = x * 2\nout.put(x)", "leaf"),
        ("w = torch.ones(1, requires_grad=True)\nout.put(w.float())", "leaf"),
        ("x = net.weight\nfor _ in input():\n    x = x * 2\nout.put(x)", "leaf"),
        ("x = net.weight\nwhile x.sum() > 9:\n    x = x / 2\nout.put(x)", "leaf"),
        ("out.put(nn.Identity()(nn.Dropout(0)(net.weight)))", "leaf"),
        ("out.put(nn.Sequential(*[nn.Linear(1, 1) for _ in input()])(net.weight))", "leaf"),
        (
            "with torch.set_grad_enabled(input()):\n    x = net.weight * 2\n"
            "out.put(x.requires_grad_())",
            "leaf",
        ),
        ("report(out, net(batches[0]))\nreport(out, net.weight)", "leaf"),
        ("report(out, net(batches[0]))\nreport(queue.Queue(), net(batches[0]))", "keep the graph"),
        ("try:\n    report(out, net(batches[0]))\nexcept RuntimeError:\n    pass", "catch"),
    ],
)
def test_detaching_is_unsafe_if_the_send_can_succeed(sender, body, why):
    top = "import queue\ndef report(out, loss):\n    out.put(loss)\n"
    sender(body, top=top).assert_unsafe("TMP402", why)


@pytest.mark.parametrize(
    "value",
    [
        "nn.Sequential(nn.Dropout(), nn.Linear(1, 1))(net.weight)",
        "net(batches[0]).flatten().float()",
        "net.weight * 2 if input() else None",
    ],
)
def test_value_that_is_never_a_leaf_is_detached(sender, value):
    assert "x.detach()" in sender(f"x = {value}\nout.put(x)").fix()


LAUNCHED = """
    def work(loss):
        {use}

    if __name__ == "__main__":
        loss = nn.Linear(1, 1)(torch.ones(1)).sum()
        {context}.Process(target=work, args=(loss,)).start()
"""


def test_detaching_is_withheld_if_the_receiver_needs_the_graph(program):
    made = program(LAUNCHED.format(use="loss.backward()", context="mp"))
    made.assert_withheld("TMP402", "main.py:10 needs the graph")


def test_detaching_is_unsafe_if_a_fork_inherits_the_graph(program):
    program(LAUNCHED.format(use="print(loss)", context="mp")).assert_unsafe("TMP402", "forks")


def test_argument_of_a_spawned_worker_is_detached(program):
    made = program(LAUNCHED.format(use="print(loss)", context='mp.get_context("spawn")'))
    assert "args=(loss.detach(),)" in made.fix()


def test_detaching_is_unsafe_if_another_script_calls_the_sender(program):
    program(
        "from steps import report\n" + SENDER.format(body="    report(out, net(batches[0]))"),
        steps="def report(out, loss):\n    out.put(loss)\n",
        serial="import queue, steps\nsteps.report(queue.Queue(), input())\n",
    ).assert_unsafe("TMP402", "serial.py:2 also uses `report`")


MIXED = """
    from multiprocessing import Queue, get_context

    def main():
        {before}
        stop = Queue()
        {after}
        ctx.Process(target=print, args=(stop,)).start()

    if __name__ == "__main__":
        main()
"""
SPAWN = 'ctx = get_context("spawn")'


def test_queue_is_made_from_the_context_in_scope(program):
    program(MIXED.format(before=SPAWN, after=""), raw=True).assert_fixed_to(
        "from multiprocessing import get_context", "stop = ctx.Queue()"
    )


@pytest.mark.parametrize("before", ["", 'ctx = get_context("fork")'])
def test_context_that_is_not_set_yet_is_not_used(program, before):
    made = program(MIXED.format(before=before, after=SPAWN), raw=True)
    made.assert_fixed_to('stop = multiprocessing.get_context("spawn").Queue()')


def test_line_after_a_form_feed_is_indented(program):
    made = program("def work(n):\n    return n\n\fwith mp.Pool(2) as p:\n    p.map(work, [1])\n")
    assert "\f\n    with mp.Pool(2) as p:\n        p.map" in made.fix()


@pytest.mark.parametrize(("given", "is_found"), [("rows", True), ("rows.chunk(2)", False)])
def test_a_target_may_be_meant_to_get_the_parts_of_a_tensor(program, given, is_found):
    made = program(f"""
        def work(first, second=None): ...

        if __name__ == "__main__":
            rows = torch.ones(2)
            mp.Process(target=work, args=({given})).start()
    """)
    assert ["elements" in each.fix_note for each in made.findings()] == [True] * is_found


def test_a_local_import_would_hide_the_one_that_the_fix_adds(program):
    code = """
        from multiprocessing import Queue

        def main():
            queue = Queue()
            import multiprocessing
            multiprocessing.get_context("spawn").Process(target=print, args=(queue,)).start()

        if __name__ == "__main__":
            main()
    """
    program(code, raw=True).assert_withheld("TMP205", "is a local name")


def test_comma_is_unsafe_for_a_target_that_takes_any_number(program):
    program("""
        def work(*values):
            print(values)

        if __name__ == "__main__":
            mp.Process(target=work, args=(torch.ones(2))).start()
    """).assert_unsafe("TMP206", "elements")


@pytest.mark.parametrize(
    ("given", "is_safe"), [("'xy'", False), ("axes", False), ("'data.csv'", True), ("3", True)]
)
def test_comma_is_unsafe_for_a_string_that_may_fit_the_parameters(program, given, is_safe):
    made = program(f"""
        import fire

        def work(first, second=None): ...

        def main(axes="depth"):
            mp.Process(target=work, args=({given})).start()

        if __name__ == "__main__":
            fire.Fire(main)
    """)
    (finding,) = made.findings()
    assert (finding.fix.applicability.value == "safe") == is_safe


@pytest.mark.parametrize(("more", "mark"), [("", "# expect: TMP206"), (", callback=parse", "")])
def test_a_callback_may_make_a_tuple_of_an_option(program, more, mark):
    program(f"""
        import click
        from elsewhere import parse

        def work(gpu): ...

        @click.command()
        @click.option("--gpus", default="0,1"{more})
        def main(gpus):
            mp.Process(target=work, args=(gpus)).start()  {mark}

        if __name__ == "__main__":
            main()
        """).assert_as_marked()


@pytest.mark.parametrize(
    "body",
    [
        "out.put(nn.GRU(1, 1)(batches[0]))",
        "_, hidden = nn.LSTM(1, 1)(batches[0])\nout.put(hidden)",
        "out.put(net(batches[0]).unbind())",
        "out.put(torch.chunk(net(batches[0]), 2))",
        "out.put(net(batches[0]).sort())",
    ],
)
def test_a_tuple_of_tensors_is_not_detached_as_one(sender, body):
    sender(body).assert_withheld("TMP402", "inside another value")


@pytest.mark.parametrize(
    "taken",
    [
        "x, _ = nn.GRU(1, 1)(batches[0])",
        "_, (x, _) = nn.LSTM(1, 1)(batches[0])",
        "x = nn.LSTMCell(1, 1)(batches[0])[1]",
        "_, x = nn.MultiheadAttention(1, 1)(*batches, need_weights=input())",
    ],
)
def test_a_part_of_a_layers_pair_may_be_no_tensor(sender, taken):
    assert "x.detach() if torch.is_tensor(x) else x" in sender(f"{taken}\nout.put(x)").fix()


def test_only_the_arm_that_is_a_tensor_is_detached(sender):
    made = sender("loss = net(batches[0]).sum()\nout.put(loss if input() else None)")
    made.assert_fixed_to("out.put(loss.detach() if input() else None)")


def test_attention_without_weights_gives_none(sender):
    body = "_, x = nn.MultiheadAttention(1, 1)(*batches, need_weights=False)\nout.put(x)"
    assert not sender(body).findings()


@pytest.mark.parametrize(
    "taken", ["x, _ = net(batches[0]).chunk(2)", "x = net(batches[0]).unbind()[3]"]
)
def test_a_tensor_from_a_tuple_is_detached(sender, taken):
    assert "out.put(x.detach())" in sender(f"{taken}\nout.put(x)").fix()


def test_comma_is_unsafe_for_a_dict_whose_keys_are_spread(program):
    program("""
        def work(name): ...

        if __name__ == "__main__":
            mp.Process(target=work, args=({"only": 1})).start()
    """).assert_unsafe("TMP206", "elements")


def test_a_queue_may_be_what_keeps_the_default_start_method(program):
    late = 'try:\n            set_start_method("spawn")\n        except RuntimeError: ...'
    text = MIXED.format(before=SPAWN, after=late).replace("import ", "import set_start_method, ")
    program(text, raw=True).assert_unsafe("TMP205", "would then change the start method")
