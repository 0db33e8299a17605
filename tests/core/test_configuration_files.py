"""Configuration files as inputs: their lines in traces, their limits, and naming one alone."""

import codecs

import pytest

import torchmp_lint
from torchmp_lint.cli import main
from torchmp_lint.driver.analyser import Analyser
from torchmp_lint.driver.indexing import index_of
from torchmp_lint.index.entry_points import Program
from torchmp_lint.settings.schema import Settings
from torchmp_lint.source.workspace import Workspace

STREAM = """
from torch.utils.data import IterableDataset

class Stream(IterableDataset):
    def __iter__(self):
        yield 1
"""
READS = """
import json, tomllib, yaml
from feeds import Stream

if __name__ == "__main__":
    list(DataLoader(Stream(), num_workers={load}(open("{name}", "rb"))["data"]["workers"]))
"""
HYDRA = """
import hydra

@hydra.main(config_path="conf", config_name="main")
def main(cfg):
    list(hydra.utils.instantiate(cfg.loader))

if __name__ == "__main__":
    main()
"""
LOADER = """\
defaults: [optional local: mine]
loader:
  _target_: torch.utils.data.DataLoader
  num_workers: 3
  dataset:
    _target_: feeds.Stream
"""
LOADS = {"yaml": "yaml.safe_load", "json": "json.load", "toml": "tomllib.load"}
TEXTS = {
    "yaml": "# é\ndata:\n  workers: 3\n",
    "json": '{"é": 1,\n "data": {\n  "workers": 3}}\n',
    "toml": "# é\n[data]\nworkers = 3\n",
}


@pytest.fixture
def reading(program):
    def make(suffix, data, name=None):
        name = name or f"run.{suffix}"
        made = program(READS.format(load=LOADS[suffix], name=name), feeds=STREAM)
        (made.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return made

    return make


@pytest.fixture
def instantiating(program):
    made = program(HYDRA, raw=True, feeds=STREAM)
    (made.folder / "conf").mkdir()
    (made.folder / "conf/main.yaml").write_text(LOADER)
    return made


def configured(finding):
    steps = (step.calls[-1] for step in finding.trace if step.role == "config")
    return [(each.location.path.name, each.location.start.row, each.text) for each in steps]


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
    ],
    ids=["plain", "bom-crlf", "utf-16", "cp1252"],
)
def test_the_trace_shows_the_line(reading, suffix, saved):
    (finding,) = reading(suffix, saved(TEXTS[suffix])).findings()
    assert "3 workers" in finding.message
    assert configured(finding) == [(f"run.{suffix}", 3, TEXTS[suffix].split("\n")[2].strip(" }"))]


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("cache: true\nmode: fit", {}),
        ("cache: false\nmode: fit", {"cache: false": "what follows needs another value"}),
        ("cache: true\nmode: show", {"mode: show": "what follows needs another value"}),
    ],
)
def test_the_trace_shows_a_line_that_has_to_change_first(program, text, notes):
    made = program("""
        import yaml

        class Rows(Dataset):
            def __init__(self, caches):
                if caches:
                    self.manager = mp.Manager()

        if __name__ == "__main__":
            config = yaml.safe_load(open("run.yaml"))
            rows = Rows(config["cache"])
            if config["mode"] == "fit":
                list(DataLoader(rows, num_workers=2))
    """)
    (made.folder / "run.yaml").write_text(text)
    (finding,) = made.findings()
    assert {e.calls[-1].text: e.note for e in finding.trace if e.role == "config"} == notes


@pytest.mark.parametrize(
    "use",
    [
        "if config['fits']:\n    use(make())\nelse:\n    use(make())",
        "use(make() if config['fits'] else make())",
    ],
)
@pytest.mark.parametrize("fits", ["true", "false"])
def test_a_trace_that_needs_no_change_comes_first(program, use, fits):
    made = program(
        "import yaml\n"
        "def make():\n    return lambda rows: rows\n"
        "def use(collate):\n    list(DataLoader([1], num_workers=2, collate_fn=collate))\n"
        f"config = yaml.safe_load(open('run.yaml'))\n{use}\n"
    )
    (made.folder / "run.yaml").write_text(f"fits: {fits}")
    (finding,) = made.findings(select=["TMP202"])
    assert configured(finding) == []


def test_a_configured_0_is_silent(reading):
    assert reading("yaml", "data: {workers: 0}").findings(strict=True) == ()


def test_a_configured_device_and_start_method_are_in_the_trace(program):
    made = program("""
        import yaml

        def work():
            torch.ones(1).cuda()

        if __name__ == "__main__":
            settings = yaml.safe_load(open("run.yaml"))
            torch.ones(1).to(settings["device"])
            mp.get_context(settings["method"]).Process(target=work).start()
    """)
    (made.folder / "run.yaml").write_text("device: cuda\nrate: 1\nmethod: fork\n")
    (finding,) = made.findings()
    assert sorted(configured(finding)) == [
        ("run.yaml", 1, "device: cuda"),
        ("run.yaml", 3, "method: fork"),
    ]


BOMB = "a0: &a0 [1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)
BROKEN = {
    "yaml": ("yaml", "data:\n  workers: [0\n", "not valid YAML"),
    "json": ("json", '{"data": {"workers": 0},}', "not valid JSON"),
    "toml": ("toml", "[data\nworkers = 0", "not valid TOML"),
    "binary": ("yaml", b"\x89PNG\x01\x02\x03", "not valid YAML"),
    "aliases": ("yaml", BOMB, "limit of 10,000 values"),
    "a cycle": ("yaml", "a: &a [*a]", "limit of 40 levels"),
    "deep yaml": ("yaml", "- " * 5000, "limit of 40 levels"),
    "deep json": ("json", "[" * 100_000 + "]" * 100_000, "limit of 40 levels"),
    "large": ("json", " " * 2**20 + "{}", "limit of 1 MiB"),
}


@pytest.mark.parametrize(("suffix", "data", "reason"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_reported_and_its_values_are_unknown(reading, suffix, data, reason):
    report = torchmp_lint.check(reading(suffix, data).folder, isolated=True)
    (file,) = report.unread_configuration
    assert file.location.path.name == f"run.{suffix}"
    assert reason in file.reason
    assert [each.message.endswith("when num_workers is above 0") for each in report] == [True]


def test_the_summary_names_a_broken_file(reading, monkeypatch, capsys):
    monkeypatch.chdir(reading("json", '{\n"data": }').folder)
    main([])
    expected = "the values in run.json are unknown: it is not valid JSON: Expecting value (line 2)."
    assert f"warning: {expected}" in capsys.readouterr().out


def test_a_tag_is_never_run(reading, tmp_path):
    mark = tmp_path / "ran"
    made = reading("yaml", f"data:\n  workers: !!python/object/apply:os.mkdir ['{mark}']\n")
    (finding,) = made.findings()
    assert finding.message.endswith("when num_workers is above 0")
    assert not mark.exists()


def test_a_file_outside_the_project_is_not_read(reading):
    (finding,) = reading("yaml", TEXTS["yaml"], name="../run.yaml").findings()
    assert finding.message.endswith("when num_workers is above 0")


def test_a_loader_that_exists_only_in_yaml(instantiating):
    (finding,) = instantiating.findings()
    assert (finding.code, finding.location.path.name) == ("TMP502", "main.py")
    assert [row for _, row, _ in configured(finding)] == [4, 6]


@pytest.mark.parametrize(
    ("name", "codes"), [("conf/main.yaml", ["TMP502"]), ("feeds.py", ["TMP502"]), ("ci.yml", [])]
)
def test_a_file_named_alone_shows_the_findings_of_its_programs(instantiating, name, codes):
    (instantiating.folder / "ci.yml").write_text("on: [push")
    report = torchmp_lint.check(instantiating.folder / name, isolated=True)
    assert (report.files, [each.code for each in report]) == (1, codes)
    assert not report.unread_configuration


def test_the_files_read_and_looked_for_are_among_the_inputs(instantiating):
    folder = instantiating.folder
    analyser = Analyser(index_of(Workspace.around([folder]), Settings()))
    inputs = analyser.result(Program(folder / "main.py")).inputs
    assert {folder / "conf/main.yaml", folder / "conf/local/mine.yaml"} <= inputs


def test_a_second_run_sees_a_file_that_has_changed_or_come(instantiating, monkeypatch):
    conf = instantiating.folder / "conf"
    monkeypatch.chdir(instantiating.folder)
    assert (main(["conf/main.yaml"]), main(["conf/main.yaml"])) == (1, 1)
    (conf / "main.yaml").write_text(LOADER.replace("3", "0"))
    assert main(["conf/main.yaml"]) == 0
    (conf / "main.yaml").write_text(LOADER.replace("[optional", "[_self_, optional"))
    assert main([]) == 1
    (conf / "local").mkdir()
    (conf / "local/mine.yaml").write_text("# @package _global_\nloader: {num_workers: 0}")
    assert main([]) == 0


def test_a_class_that_a_file_names_is_followed(program):
    made = program(
        """
        import importlib, json

        if __name__ == "__main__":
            module, name = json.load(open("run.json"))["job"].rsplit(".", 1)
            getattr(importlib.import_module(module), name)("spawn").run()
        """,
        raw=True,
        jobs="""
        import multiprocessing

        class Job:
            def __init__(self, method):
                self.method = method

            def run(self):
                multiprocessing.get_context(self.method).Process(
                    target=lambda: 1).start()
        """,
    )
    (made.folder / "run.json").write_text('{"job": "jobs.Job"}')
    assert [each.code for each in made.findings()] == ["TMP202"]


def test_hyperparameters_and_dataclass_arguments_keep_their_values(program):
    made = program(
        """
        import dataclasses, lightning, transformers
        from feeds import Stream

        @dataclasses.dataclass
        class Options:
            workers: int = 0

        class Data(lightning.LightningDataModule):
            def __init__(self, workers):
                workers = workers + 1
                self.save_hyperparameters()

        if __name__ == "__main__":
            (options,) = transformers.HfArgumentParser(Options).parse_json_file("run.json")
            list(DataLoader(Stream(), num_workers=Data(options.workers).hparams.workers))
        """,
        feeds=STREAM,
    )
    (made.folder / "run.json").write_text('{"workers": 3}')
    (finding,) = made.findings()
    assert "4 workers" in finding.message
    assert configured(finding) == [("run.json", 1, '"workers": 3')]


@pytest.mark.parametrize("summarise_after", [0, 8_000])
def test_the_projects_own_builder_is_followed_for_each_class(program, monkeypatch, summarise_after):
    monkeypatch.setattr("torchmp_lint.interpreter.budget.SUMMARISE_AFTER", summarise_after)
    parts = "abcdef"
    made = program(
        f"""
        import importlib, yaml

        def find(path):
            module, name = path.rsplit(".", 1)
            return getattr(importlib.import_module(module), name)

        def build(section):
            "{"Calls the class that a section names. " * 9}"
            return find(section["target"])()

        if __name__ == "__main__":
            settings = yaml.safe_load(open("main.yaml"))
            {"; ".join(f"build(settings['{each}'])" for each in parts)}
            list(DataLoader(build(settings["data"]), num_workers=2))
        """,
        feeds="import torch\nclass Stream(torch.utils.data.IterableDataset):\n"
        "    def __iter__(self):\n        yield 1",
    )
    sections = [f"{each}: {{target: other.Part{each}}}" for each in parts]
    (made.folder / "main.yaml").write_text("\n".join([*sections, "data: {target: feeds.Stream}"]))
    assert [each.code for each in made.findings()] == ["TMP502"]


@pytest.mark.parametrize(
    "line",
    [
        "folder = str(rootutils.setup_root(__file__) / 'configs')",
        "folder = os.environ['FOLDER'] if 'FOLDER' in os.environ else '../configs'",
    ],
)
def test_hydras_folder_is_the_one_that_is_written_and_has_the_primary_file(program, line):
    script = f"""
        import os, hydra, rootutils, torch

        {line}

        @hydra.main(config_path=folder, config_name="train", version_base=None)
        def main(cfg):
            list(torch.utils.data.DataLoader([1], num_workers=cfg.workers))

        main()
    """
    made = program("", raw=True, app_dir_train=script, app_dir_configs_dir___init__="")
    (made.folder / "configs").mkdir()
    (made.folder / "configs/train.yaml").write_text("workers: 2")
    (finding,) = made.findings()
    assert finding.trace[0].calls[0].text == "workers: 2"


@pytest.mark.parametrize(("counts", "codes"), [([0], []), ([4], ["TMP202"]), ([0, 4], ["TMP202"])])
def test_a_class_that_no_run_builds_takes_its_own_file(program, counts, codes):
    made = program(
        "import hydra, feeds",
        raw=True,
        feeds="""
        from torch.utils.data import DataLoader

        class Feed:
            def __init__(self, workers=2):
                self.workers = workers

            def loader(self):
                return DataLoader([1], num_workers=self.workers, collate_fn=lambda rows: rows)
        """,
    )
    for count in counts:
        (made.folder / f"{count}.yaml").write_text(f"_target_: feeds.Feed\nworkers: {count}\n")
    assert [each.code for each in made.findings()] == codes
