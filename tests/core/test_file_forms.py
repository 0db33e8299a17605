"""However a file is saved, it gets the same findings, and a fix that changes no other byte."""

import pytest

import torchmp_lint

PROGRAM = '''\
import torch
import torch.multiprocessing as mp


def fit(net):
    sgd = torch.optim.SGD(net.parameters(), lr=1)
    for _ in range(9):
        out = net(torch.ones(1)) \\
            .sum()  # a comment
        out.backward()
        sgd.step()


net = torch.nn.Linear(1, 1).share_memory()
print("""first
second""")
fit(net)
for _ in range(2):
    mp.Process(target=fit, args=(net,)).start()
'''
FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "cookie": lambda text: f"# coding: latin-1\n{text}".replace("net", "n\xe9t").encode("latin-1"),
    "names": lambda text: text.replace("net", "网络").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "form feed": lambda text: text.replace("\ndef fit", "\n\fdef fit").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}


def fixed(folder, data):
    (folder / ".git").mkdir(parents=True)
    (folder / "my script.py").write_bytes(data)
    report = torchmp_lint.fix(folder, isolated=True)
    assert sorted(each.code for each in report.fixed) == ["TMP101", "TMP201", "TMP301"]
    return (folder / "my script.py").read_bytes()


@pytest.mark.parametrize("form", FORMS)
def test_fixing_and_saving_commute(tmp_path, form):
    plain = fixed(tmp_path / "plain", PROGRAM.encode()).decode()
    assert fixed(tmp_path / "other form", FORMS[form](PROGRAM)) == FORMS[form](plain)
