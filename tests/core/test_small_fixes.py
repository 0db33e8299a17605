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


def test_comma_is_unsafe_for_a_target_that_takes_any_number(program):
    program("""
        def work(*values):
            print(values)

        if __name__ == "__main__":
            mp.Process(target=work, args=(torch.ones(2))).start()
    """).assert_unsafe("TMP206", "elements")
