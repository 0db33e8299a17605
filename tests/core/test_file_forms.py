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


DATABRICKS = """\
# Databricks notebook source
import multiprocessing
from torch.utils.data import DataLoader

# COMMAND ----------

!deepspeed --num_gpus=8 \\
    train.py
list(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows))
"""


@pytest.mark.parametrize("form", ["CRLF", "BOM", "no final newline"])
def test_a_databricks_file_may_have_magics(tmp_path, form):
    (tmp_path / "train.py").write_bytes(FORMS[form](DATABRICKS))
    (tmp_path / ".#train.py").symlink_to("editor@host.1")
    (tmp_path / "._train.py").write_bytes(b"\0\5\26\7")
    found = torchmp_lint.check(tmp_path, isolated=True).findings
    assert [(each.code, each.location.start.row) for each in found] == [("TMP202", 9)]


@pytest.mark.parametrize(
    ("name", "is_checked"),
    [
        ("inner/build/lib/a.py", False),
        ("build/a.py", True),
        ("{{cookiecutter.name}}/a.py", False),
        ("run_{{ cookiecutter.name }}.py", False),
        ("cookiecutter.py", True),
    ],
)
def test_built_copies_and_templates_are_skipped(tmp_path, name, is_checked):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("import multiprocessing\n{% if x %}\n")
    (tmp_path / ".git").mkdir()
    assert len(torchmp_lint.check(tmp_path, isolated=True).findings) == is_checked


def test_a_bracket_that_is_never_closed_is_shown_where_it_opens(program):
    [finding] = program(
        "import multiprocessing\nrows = list(\n\n\nrows.sort()\n", raw=True
    ).findings()
    assert finding.message.endswith("'(' was never closed")
    assert (finding.location.start.row, finding.location.start.column) == (2, 12)


@pytest.mark.parametrize(("cell", "codes"), [("## ray.remote", []), ("ray.remote", ["TMP001"])])
def test_only_its_code_makes_a_broken_notebook_matter(program, notebook, cell, codes):
    made = program("", raw=True)
    (made.folder / "plots.ipynb").write_bytes(notebook(cell, "print(1"))
    assert [each.code for each in made.findings()] == codes
