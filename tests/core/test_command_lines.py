"""An option that names no file by default gets the one in the project's own commands."""

from pathlib import Path

import pytest

import torchmp_lint

SCRIPT = """
import argparse, yaml

parser = argparse.ArgumentParser()
parser.add_argument({option})
path = parser.parse_args().config{pick}
list(DataLoader([1], num_workers=yaml.safe_load(open(path))["workers"]))
"""
REQUIRED = '"-c", "--config", required=True'
NONE, SOME, UNKNOWN = "no workers", "some workers", "unknown"


def project(program, option, files, pick=""):
    made = program(SCRIPT.format(option=option, pick=pick))
    for name, text in {"none.yaml": "workers: 0", "some.yaml": "workers: 2", **files}.items():
        (made.folder / name).write_text(text)
    return made


def count_in(made, **options):
    found = torchmp_lint.check(made.folder, isolated=True, **options).findings
    if not found:
        return NONE
    return UNKNOWN if "when num_workers" in found[0].message else SOME


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("README.md", "```\npython main.py --config some.yaml\n```", SOME),
        ("README.md", "Run `python ./main.py -c none.yaml`.", NONE),
        ("run.sh", "torchrun main.py \\\r\n  --seed 1 \\\r\n  --config=./some.yaml\r\n", SOME),
        ("TRAINING.md", "    python main.py --config some.yaml", SOME),
        ("job.sbatch", "srun python -m main --conf 'some.yaml'", SOME),
        ("run.sh", "python main.py -c gone.yaml\npython main.py -c some.yaml", SOME),
        ("run.sh", "# python main.py -c none.yaml\npython main.py -c some.yaml", SOME),
        ("run.sh", 'KIND=some\r\nFILE="${KIND}.yaml"\r\npython main.py --config $FILE', SOME),
        ("run.sh", "FILE=${1:-some.yaml}\npython main.py --config $FILE", SOME),
        ("run.sh", "FILE=none.yaml\nFILE=some.yaml\npython main.py --config $FILE", UNKNOWN),
        ("run.sh", "A=$A$A$A$A$A$A$A$A$A$A\npython main.py --config $A", UNKNOWN),
        ("run.sh", "python main.py --config $FILE", UNKNOWN),
        ("run.sh", "python main.py --labels some.yaml", UNKNOWN),
        ("run.sh", "python other/main.py --config some.yaml", UNKNOWN),
        ("run.sh", "python domain.py --config some.yaml", UNKNOWN),
        ("run.sh", "python main.py && python other.py --config some.yaml", UNKNOWN),
    ],
)
def test_a_command_gives_the_file(program, name, text, count):
    assert count_in(project(program, REQUIRED, {name: text})) == count


@pytest.mark.parametrize(
    ("option", "words", "pick", "count"),
    [
        ('"--config", default="none.yaml"', "--config some.yaml", "", NONE),
        ('"--config", default="gone.yaml"', "--config some.yaml", "", SOME),
        ('"config"', "some.yaml", "", SOME),
        ('"--config", nargs="*", default=[]', "--config some.yaml", "[0]", SOME),
    ],
)
def test_each_kind_of_option(program, option, words, pick, count):
    made = project(program, option, {"run.sh": f"python main.py {words}"}, pick)
    assert count_in(made) == count


def test_a_parser_that_is_built_on_import_gets_it_too(program):
    made = project(program, REQUIRED, {"run.sh": "python train.py --config none.yaml"})
    *building, use = made.text().strip().split("\n")
    (made.folder / "main.py").write_text("\n".join(building))
    (made.folder / "train.py").write_text(f"from main import *\n{use}")
    assert count_in(made) == NONE


def test_the_cache_follows_a_change_of_the_command(program, tmp_path_factory):
    made, cache = project(program, REQUIRED, {}), tmp_path_factory.mktemp("cache")
    seen = [count_in(made, cache=cache)]
    for file in ("none.yaml", "some.yaml"):
        (made.folder / "run.sh").write_text(f"python main.py --config {file}")
        seen.append(count_in(made, cache=cache))
    assert seen == [UNKNOWN, NONE, SOME]


READERS = {
    "sys.argv": ("import sys\ntrain(open(sys.argv[2]))", "--seed=1 {}"),
    "typer": ("import typer\ntyper.run(lambda my_file: train(open(my_file)))", "--my-file {}"),
    "fire": ("import fire\nfire.Fire(lambda config='x': train(open(config)))", "{}"),
    "tyro": ("import tyro\ntyro.cli(lambda file: train(open(file)))", "--file={}"),
    "FileType": (
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('-c', type=argparse.FileType())\ntrain(parser.parse_args().c)",
        "-c {}",
    ),
    "click": (
        "import click\n@click.command()\n@click.option('--cfg', type=click.File())\n"
        "def main(**options): train(options['cfg'])\nmain()",
        "--cfg {}",
    ),
    "hydra": (
        "import hydra\n@hydra.main('.')\ndef main(cfg): load(cfg.workers)\nmain()",
        "-cn {.stem}",
    ),
    "TrlParser": (
        "import dataclasses, trl\n@dataclasses.dataclass\nclass Settings: workers: int\n"
        "load(trl.TrlParser(Settings).parse_args_and_config()[0].workers)",
        "--config {}",
    ),
}
TRAIN = """
import yaml
from torch.utils.data import DataLoader

def load(workers):
    list(DataLoader([1], num_workers=workers))

def train(file):
    load(yaml.safe_load(file)["workers"])

"""


@pytest.mark.parametrize(("code", "words"), READERS.values(), ids=READERS)
@pytest.mark.parametrize(("file", "count"), [("none.yaml", NONE), ("some.yaml", SOME)])
def test_each_way_to_read_the_command_line(program, code, words, file, count):
    command = f"python main.py {words.format(Path(file))}"
    made = project(program, REQUIRED, {"run.sh": command, "main.py": TRAIN + code})
    assert count_in(made) == count


PARTS = """
import lightning, torch

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from range(4)

class Data(lightning.LightningDataModule):
    def __init__(self, rows=(), workers=0):
        self.rows, self.workers = rows, workers

    def train_dataloader(self):
        return torch.utils.data.DataLoader(self.rows, num_workers=self.workers)
"""
GIVEN = "{workers: 3, rows: {class_path: parts.Stream}}"


@pytest.mark.parametrize(
    ("call", "file", "found"),
    [
        ("LightningCLI()", f"data: {{class_path: parts.Data, init_args: {GIVEN}}}", ["TMP502"]),
        ("import parts; LightningCLI(None, parts.Data)", f"data: {GIVEN}", ["TMP502"]),
        ("import parts; LightningCLI(None, parts.Data)", f"fit: {{data: {GIVEN}}}", ["TMP502"]),
        ("import parts; LightningCLI(None, parts.Data)", "data: {workers: 3, rows: [1]}", []),
        ("LightningCLI()", "model: {class_path: lightning.pytorch.cli.LightningCLI}", []),
    ],
)
def test_lightnings_command_builds_what_its_file_describes(program, call, file, found):
    code = f"from lightning.pytorch.cli import LightningCLI\nif __name__ == '__main__':\n    {call}"
    made = program(code, raw=True, parts=PARTS)
    (made.folder / "fit.yaml").write_text(file)
    (made.folder / "README.md").write_text("python main.py fit --config fit.yaml")
    assert [each.code for each in made.findings()] == found
