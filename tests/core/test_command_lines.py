"""Options get their files and their worker counts from the project's own commands."""

import textwrap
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


@pytest.mark.parametrize("options", ["{}", "{{'fit': {}}}"])
def test_lightnings_command_reads_its_default_file(program, options):
    given = options.format("{'default_config_files': ['fit.yaml']}")
    code = f"""
        import parts
        from lightning.pytorch.cli import LightningCLI
        if __name__ == "__main__":
            LightningCLI(None, parts.Data, parser_kwargs={given})
    """
    made = program(code, raw=True, parts=PARTS)
    (made.folder / "fit.yaml").write_text(f"data: {GIVEN}")
    assert [each.code for each in made.findings()] == ["TMP502"]


PARSED = {
    "argparse": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-j", "--num-workers", type=int, default=0)
        list(DataLoader([1], num_workers=parser.parse_args().num_workers))
        """,
    "fire": """
        import fire
        fire.Fire(lambda num_workers=0: list(DataLoader([1], num_workers=num_workers)))
        """,
    "dataclass": """
        import dataclasses, tyro
        @dataclasses.dataclass
        class Options:
            num_workers: int = 0
        list(DataLoader([1], num_workers=tyro.cli(Options).num_workers))
        """,
}


@pytest.mark.parametrize("parser", PARSED)
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("python main.py --num-workers 4", (1, "--num-workers 4")),
        ("N=2\r\npython main.py \\\r\n  --num-workers=$N \\\r\n  -v", (3, "--num-workers=$N")),
        ("python main.py --num-workers 0", None),
        ("python main.py --num-workers $1", None),
        ("python main.py --device=cpu --num-workers 4", None),
        ("python main.py --eval-workers 4", None),
        ("python other.py --num-workers 4", None),
    ],
)
def test_a_command_turns_workers_on(program, parser, text, line):
    made = program(PARSED[parser])
    (made.folder / "run.sh").write_bytes(text.encode())
    steps = [step.calls[0] for each in made.findings() for step in each.trace[:1]]
    assert [(each.location.start.row, each.text) for each in steps] == [line] * bool(line)


@pytest.mark.parametrize("option", ["-j", "--numWorkers"])
def test_other_names_for_a_worker_count(program, option):
    made = program(f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("{option}", dest="count", type=int, default=0)
        list(DataLoader([1], num_workers=parser.parse_args().count))
        """)
    (made.folder / "run.sh").write_text(f"python main.py {option} 4")
    assert count_in(made) == SOME


def test_a_command_gives_workers_to_the_trainer_of_transformers(program):
    made = program("""
        from transformers import HfArgumentParser, Trainer, TrainingArguments
        (options,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
        Trainer(args=options, train_dataset=[1]).train()
        """)
    assert count_in(made) == NONE
    (made.folder / "README.md").write_text("deepspeed main.py --dataloader_num_workers 8")
    assert count_in(made) == SOME


@pytest.mark.parametrize(("name", "count"), [("some.yaml", SOME), ("gone.yaml", UNKNOWN)])
def test_a_run_that_resumes_keeps_the_file_of_its_command(program, name, count):
    made = program("""
        import argparse, glob
        from omegaconf import OmegaConf
        parser = argparse.ArgumentParser()
        parser.add_argument("--base", nargs="*", default=[])
        parser.add_argument("--resume")
        options = parser.parse_args()
        if options.resume:
            options.base = sorted(glob.glob(options.resume)) + options.base
        config = OmegaConf.merge(*[OmegaConf.load(each) for each in options.base])
        list(DataLoader([1], num_workers=config.workers))
        """)
    (made.folder / "some.yaml").write_text("workers: 2")
    (made.folder / "run.sh").write_text(f"python main.py --base {name}")
    assert count_in(made) == count


@pytest.mark.parametrize(
    "made", ["OmegaConf.structured(Schema(**loaded))", "OmegaConf.merge(Schema(), loaded)"]
)
def test_omegaconf_takes_an_instance_of_a_schema(program, made):
    project = program(f"""
        import dataclasses
        from omegaconf import OmegaConf
        @dataclasses.dataclass
        class Schema:
            workers: int = 0
        loaded = OmegaConf.load("some.yaml")
        list(DataLoader([1], num_workers={made}.workers))
        """)
    (project.folder / "some.yaml").write_text("workers: 2")
    assert count_in(project) == SOME


@pytest.mark.parametrize(("header", "count"), [("__global__", SOME), ("other", UNKNOWN)])
def test_hydra_takes_its_global_package_with_two_underscores(program, header, count):
    made = program("""
        import hydra
        hydra.main(".", "main")(lambda config: list(DataLoader([1], num_workers=config.workers)))()
        """)
    (made.folder / "main.yaml").write_text("defaults: [base]")
    (made.folder / "base.yaml").write_text(f"# @package {header}\nworkers: 2")
    assert count_in(made) == count


@pytest.mark.parametrize(("key", "launches"), [("trainer", 1), ("scaler", 0)])
def test_a_trainer_of_an_unknown_configuration_is_listed(program, key, launches):
    made = program(f"import hydra\nhydra.utils.instantiate(load().{key}).fit(1)", raw=True)
    assert len(torchmp_lint.check(made.folder, isolated=True).unfollowed) == launches


@pytest.mark.parametrize(("name", "count"), [("main.py", NONE), ("../main.py", SOME)])
def test_a_command_runs_the_namesake_beside_it(program, name, count):
    made = program(PARSED["argparse"], other_dir_main="print()")
    (made.folder / "other/run.sh").write_text(f"python {name} --num-workers 4")
    assert count_in(made) == count


def test_a_command_is_not_for_a_copy_of_its_script_further_down(program):
    made = program("")
    for folder in ("train", "copy/train"):
        (made.folder / folder).mkdir(parents=True)
        (made.folder / folder / "run.py").write_text(
            "from torch.utils.data import DataLoader\n" + textwrap.dedent(PARSED["argparse"])
        )
    (made.folder / "run.sh").write_text("python train/run.py --num-workers 4")
    assert [each.location.path for each in made.findings()] == [made.folder / "train/run.py"]


@pytest.mark.parametrize(("default", "count"), [("gone", SOME), ("small", NONE)])
def test_a_command_replaces_a_default_option_that_is_not_there(program, default, count):
    made = program("""
        import hydra
        hydra.main(".", "main")(lambda top: list(DataLoader([1], num_workers=top.data.workers)))()
        """)
    (made.folder / "data").mkdir()
    (made.folder / "main.yaml").write_text(f"defaults: [data: {default}]")
    (made.folder / "data/small.yaml").write_text("workers: 0")
    (made.folder / "data/large.yaml").write_text("workers: 2")
    (made.folder / "run.sh").write_text("python main.py data=large")
    assert count_in(made) == count


@pytest.mark.parametrize(
    ("option", "test", "is_shown"),
    [
        ("default='pt'", "args.form == 'tsv'", True),
        ("default='PT'", "args.form.lower() == 'tsv'", True),
        ("action='store_true'", "args.form", True),
        ("default='tsv'", "args.form == 'tsv'", False),
        ("action='store_true'", "not args.form", False),
    ],
)
def test_the_trace_shows_an_option_whose_default_avoids_the_fault(program, option, test, is_shown):
    declared = f"parser.add_argument('--form', {option})"
    [finding] = program(f"""
        import argparse
        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            {declared}
            args = parser.parse_args()
            rows = [open("a.tsv")] if {test} else [1]
            list(DataLoader(rows, num_workers=2, multiprocessing_context="spawn"))
    """).findings()
    shown = [(step.calls[0].text, step.note) for step in finding.trace if step.role == "config"]
    assert shown == [(declared, "what follows needs another value")] * is_shown
