"""Each program works out `count`. The real libraries and the linter have to agree on it."""

import re
import runpy
import shlex
import subprocess
import sys
import textwrap

import pytest

import torchmp_lint

LOADER = """

from torch.utils.data import DataLoader, IterableDataset

class Stream(IterableDataset):
    def __iter__(self):
        yield 1

def use(count):
    list(DataLoader(Stream(), num_workers=count))
"""
OMEGACONF = "from omegaconf import OmegaConf\n"
HYDRA = """
import hydra
from hydra.utils import instantiate

@hydra.main(config_path="conf", config_name="main", version_base=None)
def main(cfg):
    use({})

main()
"""
YACS = """
from yacs.config import CfgNode

base = CfgNode()
base.DATA = CfgNode({"M": 2})
base.DATA.N = 0
c = base.clone()
"""
GROUP = {"conf/data/small.yaml": "n: 2", "conf/data/large.yaml": "n: 6"}


def hydra(expression, main, **others):
    files = {f"conf/{name.replace('__', '/')}.yaml": text for name, text in others.items()}
    return HYDRA.format(expression), {**GROUP, "conf/main.yaml": main, **files}


def omegaconf(code, **files):
    return OMEGACONF + code, {f"{name}.yaml": text for name, text in files.items()}


CASES = {
    "yaml": (3, "import yaml\nuse(yaml.safe_load(open('a.yml'))['n'])", {"a.yml": "n: 3"}),
    "yaml merge key": (
        4,
        "import yaml\nwith open('a.yaml') as f:\n    c = yaml.load(f, yaml.SafeLoader)\n"
        "use(c['b']['n'] + c['b']['m'])",
        {"a.yaml": "a: &a {n: 1, m: 1}\nb:\n  n: 3\n  <<: *a"},
    ),
    "json beside the script": (
        5,
        "import json, pathlib\n"
        "use(json.loads((pathlib.Path(__file__).parent / 'a.json').read_text())['a'][1]['n'])",
        {"a.json": '{"a": [{"n": 2},\n {"n": 5}]}'},
    ),
    "get with a default": (
        7,
        "import json\nc = json.load(open('a.json'))\nuse(c.get('n', 9) + c.get('m', 4))",
        {"a.json": '{"n": 3}'},
    ),
    "a name from a flag": (
        3,
        "import argparse, yaml\np = argparse.ArgumentParser()\n"
        "p.add_argument('--name', default='a')\n"
        "use(yaml.safe_load(open(f'conf/{p.parse_args().name}.yaml'))['n'])",
        {"conf/a.yaml": "n: 3"},
    ),
    "a namespace": (
        3,
        "import argparse, yaml\nuse(argparse.Namespace(**yaml.safe_load(open('a.yaml'))).n)",
        {"a.yaml": "n: 3"},
    ),
    "load ignores defaults": (
        3,
        *omegaconf("use(OmegaConf.load('a.yaml').n)", a="n: 3\ndefaults: [_self_, b]", b="n: 5"),
    ),
    "merge, then interpolate": (
        5,
        *omegaconf(
            "use(OmegaConf.merge(OmegaConf.load('a.yaml'), OmegaConf.load('b.yaml')).d.n)",
            a="k: 2\nd: {n: '${k}'}",
            b="k: 5",
        ),
    ),
    "a missing value loses a merge": (
        2,
        *omegaconf("use(OmegaConf.merge(OmegaConf.load('a.yaml'), {'n': '???'}).n)", a="n: 2"),
    ),
    "relative interpolation": (
        4,
        *omegaconf("use(OmegaConf.load('a.yaml').d.n)", a="k: 2\nd: {k: 4, n: '${.k}'}"),
    ),
    "assignment reaches an interpolation": (
        6,
        *omegaconf("c = OmegaConf.load('a.yaml')\nc.k = 6\nuse(c.n)", a="k: 2\nn: ${k}"),
    ),
    "environment default": (
        4,
        *omegaconf("use(int(OmegaConf.load('a.yaml').n))", a="n: ${oc.env:NOT_SET_ANYWHERE,4}"),
    ),
    "dot list and container": (
        8,
        *omegaconf(
            "c = OmegaConf.merge(OmegaConf.load('a.yaml'), OmegaConf.from_dotlist(['d.n=8']))\n"
            "use(OmegaConf.to_container(c, resolve=True)['d']['n'])",
            a="d: {n: 2}",
        ),
    ),
    "a group": (6, *hydra("cfg.data.n", "defaults: [data: large]")),
    "the file wins": (3, *hydra("cfg.data.n", "defaults: [data: large]\ndata: {n: 3}")),
    "_self_ first": (6, *hydra("cfg.data.n", "defaults: [_self_, data: large]\ndata: {n: 3}")),
    "a placed group": (6, *hydra("cfg.train.n", "defaults: [data@train: large]")),
    "a sibling as a base": (
        6,
        *hydra("cfg.data.n", "defaults: [data: other]", data__other="defaults: [large]\nm: 1"),
    ),
    "an experiment overrides a choice": (
        6,
        *hydra(
            "cfg.data.n",
            "defaults: [data: small, experiment: big, optional local: absent, debug: null]",
            experiment__big="# @package _global_\ndefaults: [override /data: large]",
        ),
    ),
    "across files": (2, *hydra("cfg.n", "defaults: [data: small]\nn: ${data.n}")),
    "instantiate": (
        5,
        *hydra(
            "instantiate(cfg.a, n=5).n",
            "a: {_target_: types.SimpleNamespace, n: 2}",
        ),
    ),
    "nested and partial": (
        4,
        *hydra(
            "instantiate(cfg.a)().b.n",
            "a:\n  _target_: types.SimpleNamespace\n  _partial_: true\n"
            "  b: {_target_: types.SimpleNamespace, n: 4}",
        ),
    ),
    "compose": (
        6,
        "import hydra\nwith hydra.initialize(config_path='conf', version_base=None):\n"
        "    use(hydra.compose('main', overrides=['data=large']).data.n)",
        {**GROUP, "conf/main.yaml": "defaults: [data: small]"},
    ),
    "a structured configuration": (
        3,
        "import dataclasses\nfrom hydra.core.config_store import ConfigStore\n"
        "@dataclasses.dataclass\nclass Schema:\n    n: int = 3\n"
        "ConfigStore.instance().store(name='schema', node=Schema)\n" + HYDRA.format("cfg.n"),
        {"conf/main.yaml": "defaults: [schema, _self_]"},
    ),
    "yacs with a file": (
        7,
        YACS + "c.merge_from_file('a.yaml')\nc.freeze()\nuse(c.DATA.N + c.DATA.M)",
        {"a.yaml": "DATA:\n  N: 5"},
    ),
    "yacs with a list": (
        7,
        YACS + "c.merge_from_list(['DATA.N', 3, 'DATA.M', '4'])\nuse(c.DATA.N + c.DATA.M)",
        {},
    ),
    "an interpolation inside another": (
        8,
        *omegaconf(
            "use(OmegaConf.load('a.yaml').n)",
            a="mode: full\nsizes: {debug: 2, full: 8}\nn: ${sizes.${mode}}",
        ),
    ),
    "a decoded default of the environment": (
        3,
        *omegaconf("use(OmegaConf.load('a.yaml').n)", a="n: ${oc.decode:${oc.env:UNSET_N,3}}"),
    ),
    "a field that is an interpolation": (
        10,
        OMEGACONF + "import dataclasses, omegaconf\n@dataclasses.dataclass\nclass Schema:\n"
        "    cores: int = 5\n    n: int = omegaconf.II('cores')\n"
        "    m: int = omegaconf.SI('${cores}')\n"
        "c = OmegaConf.structured(Schema)\nuse(c.n + c.m)",
        {},
    ),
    "an option that is named after another": (
        5,
        *hydra(
            "cfg.loader.n",
            "defaults:\n- data: small\n- loader: for_${data}\n- override data: large",
            loader__for_small="n: 3",
            loader__for_large="n: 5",
        ),
    ),
    "a file of a package": (
        4,
        "import sys, yaml\nfrom importlib.resources import files\nsys.path.insert(0, '.')\n"
        "use(yaml.safe_load((files('with_resources') / 'a.yaml').read_text())['n'])",
        {"with_resources/__init__.py": "", "with_resources/a.yaml": "n: 4"},
    ),
    "yacs leaves the original of a clone": (
        2,
        YACS + "c.merge_from_file('a.yaml')\nuse(base.DATA.N + base.DATA.M)",
        {"a.yaml": "DATA:\n  N: 5"},
    ),
    "hydra under a root that is not known": (
        4,
        "import pathlib\n"
        + HYDRA.format("cfg.n").replace('"conf"', 'str(pathlib.Path.cwd() / "conf")'),
        {"conf/main.yaml": "n: 4"},
    ),
    "a class in a registry, by its own name": (
        3,
        "class Few:\n    n = 3\nclass Many:\n    n = 9\nfound = {}\n"
        "def register(cls):\n    found[cls.__name__] = cls\n"
        "register(Few)\nregister(Many)\nuse(found['Few'].n)",
        {},
    ),
    "click": (
        3,
        "import click\n@click.command()\n@click.option('--jobs', '-j', 'n', default=3)\n"
        "def main(n):\n    use(n)\nmain()",
        {},
    ),
    "click's context": (
        3,
        "import click\n@click.group(invoke_without_command=True)\n"
        "@click.option('--n', default=3)\n@click.pass_context\n"
        "def main(context, n):\n    context.ensure_object(dict)['n'] = n\n"
        "    use(context.obj['n'])\nmain()",
        {},
    ),
    "click's object": (
        4,
        "import click\n@click.command()\n@click.pass_obj\n"
        "def main(shared):\n    use(shared['n'])\nmain(obj={'n': 4})",
        {},
    ),
    "json with a hook": (
        5,
        "import json, types\nhook = lambda found: types.SimpleNamespace(**found)\n"
        "use(json.load(open('a.json'), object_hook=hook).all[0].n)",
        {"a.json": '{"all": [{"n": 5}]}'},
    ),
    "compose adds a group": (
        6,
        "import hydra\nwith hydra.initialize(config_path='conf', version_base=None):\n"
        "    use(hydra.compose('main', overrides=['+experiment=big']).data.n)",
        {
            **GROUP,
            "conf/main.yaml": "defaults: [data: small]",
            "conf/experiment/big.yaml": "# @package _global_\ndefaults: [override /data: large]",
        },
    ),
    "typer": (
        3,
        "import typer\napp = typer.Typer()\n@app.command()\n"
        "def main(n: int = typer.Option(3)):\n    use(n)\napp()",
        {},
    ),
    "fire": (3, "import fire\ndef main(n=3):\n    use(n)\nfire.Fire(main)", {}),
    "tyro": (
        5,
        "import dataclasses, tyro\n@dataclasses.dataclass\nclass Data:\n    n: int = 2\n"
        "@dataclasses.dataclass\nclass Run:\n"
        "    data: Data = dataclasses.field(default_factory=lambda: Data(n=5))\n"
        "use(tyro.cli(Run).data.n)",
        {},
    ),
}

PATHS = [
    "f'conf/{Path(__file__).stem}.yaml'",
    "(Path('conf') / Path(__file__).name).with_suffix('.yaml')",
    "Path.cwd() / 'conf' / 'main.yaml'",
    "os.path.join(os.getcwd(), 'conf', 'main.yaml')",
    "os.path.join('conf', os.pardir, 'conf', 'main.yaml')",
    "os.path.expandvars('conf/main.yaml')",
    "os.path.split(os.path.abspath(__file__))[0] + '/conf/main.yaml'",
    "'conf/' + os.path.splitext(os.path.basename(__file__))[0] + '.yaml'",
    "'%s/%s.yaml' % ('conf', 'main')",
    "'{0}/{name}.yaml'.format('conf', name='main')",
    "'/'.join(['conf', 'main.yaml'])",
    "__file__.replace('main.py', 'conf/main.yaml')",
    "os.fspath(Path('conf', 'main.yaml'))",
    "Path('conf', 'main.yaml').as_posix()",
    "hydra.utils.to_absolute_path('conf/main.yaml')",
]
READINGS = [
    *(f"use(yaml.safe_load(open({each}))['data']['n'])" for each in PATHS),
    "use((yaml.safe_load(open('conf/main.yaml')) or {})['data']['n'])",
    "import codecs\nuse(yaml.safe_load(codecs.open('conf/main.yaml', 'r', 'utf8'))['data']['n'])",
    "from omegaconf.omegaconf import OmegaConf\nuse(OmegaConf.load('conf/main.yaml').data.n)",
    """class Settings:
    def __init__(self, **given):
        for key, value in given.items():
            setattr(self, key, Settings(**value) if type(value) == dict else value)
use(Settings(**yaml.safe_load(open('conf/main.yaml'))).data.n)""",
]
READER = "import os, hydra, yaml\nfrom pathlib import Path\n"
CASES |= {each: (3, READER + each, {"conf/main.yaml": "data: {n: 3}"}) for each in READINGS}
CASES["a file named after the script"] = (
    3,
    READER + HYDRA.format("cfg.n").replace('"main"', "Path(__file__).stem"),
    {"conf/main.yaml": "n: 3"},
)


def written(folder, code, files):
    (folder / ".git").mkdir()
    for name, text in {"main.py": code, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder / "main.py"


@pytest.mark.parametrize(("count", "code", "files"), CASES.values(), ids=CASES)
def test_the_linter_gets_the_value(tmp_path, count, code, files):
    written(tmp_path, textwrap.dedent(LOADER) + code, files)
    report = torchmp_lint.check(tmp_path, isolated=True, select=["TMP502"])
    assert [re.findall(r"\d+", each.message) for each in report] == [[str(count)]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("count", "code", "files"), CASES.values(), ids=CASES)
def test_the_real_library_gives_the_value(tmp_path, monkeypatch, count, code, files):
    script, seen = written(tmp_path, code, files), []
    monkeypatch.chdir(tmp_path)
    # Hydra would otherwise take over the logging of the tests' own process.
    quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"] * ("@hydra.main" in code)
    monkeypatch.setattr(sys, "argv", [str(script), *quiet])
    try:
        runpy.run_path(str(script), {"use": seen.append}, "__main__")
    except SystemExit as end:
        assert not end.code
    assert seen == [count]


EXPERIMENTS = {
    **GROUP,
    "conf/data/none.yaml": "n: 0\nnum_workers: 0",
    "conf/experiment/big.yaml": "# @package _global_\ndefaults: [override /data: large]",
}


@pytest.mark.parametrize(
    ("defaults", "words", "count"),
    [
        ("data: '???'", "data=large", 6),
        ("data: '???'", "data=large data.n=4", 4),
        ("data: none, experiment: null", "experiment=big", 6),
        ("data: none", "+experiment=big", 6),
        ("data: none", "+experiment='big'", 6),
        ("data: none", "data.num_workers=3 data.n=5", 5),
    ],
)
def test_a_command_of_the_project_is_a_run_of_hydra(tmp_path, defaults, words, count):
    commands = f"python main.py data=absent\npython main.py {words}"
    files = {**EXPERIMENTS, "conf/main.yaml": f"defaults: [{defaults}]", "run.sh": commands}
    script = written(tmp_path, LOADER + HYDRA.format("cfg.data.n"), files)
    report = torchmp_lint.check(tmp_path, isolated=True, select=["TMP502"])
    assert [re.findall(r"\d+", each.message) for each in report] == [[str(count)]]
    script.write_text("use = print" + HYDRA.format("cfg.data.n"))
    run = [sys.executable, script, *shlex.split(words)]
    assert subprocess.check_output(run, cwd=tmp_path, text=True).split() == [str(count)]


def test_a_command_that_only_changes_a_choice_is_not_run_and_the_default_always_is(tmp_path):
    code = LOADER + HYDRA.format("cfg.data.n")
    main = "defaults: [data: small, experiment: null]"
    written(tmp_path, code, {**EXPERIMENTS, "conf/main.yaml": main})
    (tmp_path / "conf/experiment/off.yaml").write_text("# @package _global_\ndata: {n: 0}")
    cut = ("experiment=big name=`date` data=small", "experiment=big --cfg job")
    for words in ("data=large", "experiment=off", *cut):
        (tmp_path / "run.sh").write_text(f"python main.py {words}")
        report = torchmp_lint.check(tmp_path, isolated=True, select=["TMP502"])
        assert [re.findall(r"\d+", each.message) for each in report] == [["2"]]


@pytest.mark.parametrize(
    "load",
    [
        'with hydra.initialize(r".\\conf"):\n    settings = hydra.compose("main")',
        'settings = yaml.safe_load(open(r"conf\\main.yaml"))',
    ],
)
def test_a_path_with_backslashes_is_found(program, load):
    use = 'list(DataLoader([1], num_workers=settings["workers"]))'
    made = program(f"import hydra, yaml\n{load}\n{use}\n")
    (made.folder / "conf").mkdir()
    (made.folder / "conf/main.yaml").write_text("workers: 0")
    assert made.findings() == ()
    (made.folder / "conf/main.yaml").write_text("workers: 2")
    assert [each.code for each in made.findings()] == ["TMP201"]


def test_a_file_under_a_folder_that_is_not_known_is_not_read(program):
    load = "yaml.safe_load(open(os.path.join(input(), 'conf', 'a.yaml')))"
    made = program(f"import os, yaml\nlist(DataLoader([1], num_workers={load}['n']))\n")
    (made.folder / "conf").mkdir()
    (made.folder / "conf/a.yaml").write_text("n: 0")
    assert "when num_workers is above 0" in made.findings()[0].message


def test_a_file_that_only_the_user_names_may_override_the_defaults_of_yacs(program):
    made = program(f"{YACS}c.merge_from_file(input())\nlist(DataLoader([1], num_workers=c.DATA.N))")
    assert made.findings() == ()
    assert "it defaults to 0" in made.findings(strict=True)[0].message


@pytest.mark.parametrize(
    ("file", "mark"),
    [("input()", "# expect: TMP203"), ("'n.yaml'", "# expect: TMP203"), ("'m.yaml'", "")],
)
def test_what_yacs_merges_under_the_guard_does_not_reach_a_spawned_worker(program, file, mark):
    start = f"if __name__ == '__main__':\n    c.merge_from_file({file})\n    mp.spawn(work)\n"
    made = program(f"{YACS}def work(rank):\n    print(c.DATA.N)  {mark}\n{start}")
    for name in "nm":
        (made.folder / f"{name}.yaml").write_text(f"DATA:\n  {name.upper()}: 5")
    made.assert_as_marked()


RESUMED = """
import argparse, os, yaml

class Plain(Dataset):
    def __getitem__(self, index):
        return index

class Scaled(Plain):
    def __init__(self, by=2):
        self.scale = lambda row: row / by

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--resume")
    args = parser.parse_args()
    if args.resume:
        conf = yaml.safe_load(open(os.path.join(args.resume, "saved.yaml")))
    else:
        conf = yaml.safe_load(open("conf.yaml"))
    rows = {"plain": Plain, "scaled": Scaled}[conf["data"]]()
    list(DataLoader(rows, num_workers=2))
"""


@pytest.mark.parametrize(
    ("text", "codes"), [("data: plain", []), ("data: scaled", ["TMP202"]), ("n: 1", ["TMP202"])]
)
def test_a_resumed_run_takes_the_class_that_is_configured(program, text, codes):
    made = program(RESUMED)
    (made.folder / "conf.yaml").write_text(text)
    assert [each.code for each in made.findings()] == codes


def test_a_resumed_run_may_have_a_class_that_a_fix_has_not_seen(program):
    made = program(RESUMED)
    (made.folder / "conf.yaml").write_text("data: scaled")
    made.assert_unsafe("TMP202", "choose")


@pytest.mark.parametrize("above", ["Path.cwd().parent", "os.path.dirname(os.getcwd())"])
def test_the_folder_above_the_working_one_is_another(program, above):
    load = f"yaml.safe_load(open(os.path.join({above}, 'a.yaml')))"
    made = program(f"{READER}list(DataLoader([1], num_workers={load}['n']))\n")
    (made.folder / "a.yaml").write_text("n: 0")
    assert "when num_workers is above 0" in made.findings()[0].message


@pytest.mark.parametrize(
    "annotation", ["Loading", "Optional[Loading]", "Loading | None", "'Loading'"]
)
@pytest.mark.parametrize(("start", "found"), [("spawn", ["TMP202"]), ("fork", [])])
def test_pydantic_makes_a_model_of_a_section(program, annotation, start, found):
    made = program(f"""
        import pydantic, yaml

        class Loading(pydantic.BaseModel):
            num_workers: int = 2
            multiprocessing_context: str = "forkserver"

        class Run(pydantic.BaseModel):
            loading: {annotation}

        run = Run.model_validate(yaml.safe_load(open("run.yaml")))
        if __name__ == "__main__":
            list(DataLoader([1], collate_fn=lambda rows: rows, **run.loading.model_dump()))
    """)
    (made.folder / "run.yaml").write_text(f"loading: {{multiprocessing_context: {start}}}")
    assert [each.code for each in made.findings()] == found
    assert not any("above 0" in each.message for each in made.findings())


def test_pydantic_reads_the_text_of_a_json_file(program):
    made = program("""
        import pathlib, pydantic

        class Run(pydantic.BaseModel):
            start: str = "fork"

        run = Run.model_validate_json(pathlib.Path("run.json").read_text())
        if __name__ == "__main__":
            mp.get_context(run.start).Process(target=lambda: 1).start()  # expect: TMP202
    """)
    (made.folder / "run.json").write_text('{"start": "spawn"}')
    made.assert_as_marked()


def test_a_stream_that_the_configuration_does_not_choose_says_so(program):
    made = program("""
        import json

        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                yield from range(8)

        if __name__ == "__main__":
            rows = Stream() if json.load(open("run.json"))["kind"] == "stream" else [1]
            list(DataLoader(rows, num_workers=2))
    """)
    (made.folder / "run.json").write_text('{"kind": "rows"}')
    [finding] = made.findings()
    assert finding.trace[0].note == "what follows needs another value"


def test_pydantic_takes_an_alias_and_leaves_a_default_as_it_is(program):
    program("""
        import pydantic

        class Run(pydantic.BaseModel):
            start: str = pydantic.Field("fork", alias="method")
            base: "Run | None" = {}

        if __name__ == "__main__":
            start = Run(base={"method": "spawn"}).base.start
            mp.get_context(start).Process(target=lambda: 1).start()  # expect: TMP202
    """).assert_as_marked()
