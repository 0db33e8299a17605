import pytest

LOOP = "for batch in DataLoader(Rows(), num_workers=2):\n    print(batch)\n"
QUIET_LOOP = "for batch in DataLoader(Rows(), num_workers=2):\n    pass\n"


def rows(item):
    return f"class Rows(Dataset):\n    def __getitem__(self, index):\n        return {item}\n\n"


def test_all_work_is_wrapped_and_definitions_stay(program):
    program("""
        import argparse
        torch.set_num_threads(1)
        SIZE = 4

        # Flags
        args = argparse.ArgumentParser().parse_args()
        best = 0
        net = nn.Linear(SIZE, 1)

        def run():
            list(DataLoader(range(9), num_workers=1))

        run()
    """).assert_fixed_to("""
        torch.set_num_threads(1)
        SIZE = 4


        def run():
            list(DataLoader(range(9), num_workers=1))


        if __name__ == "__main__":
            # Flags
            args = argparse.ArgumentParser().parse_args()
            best = 0
            net = nn.Linear(SIZE, 1)

            run()
    """)


def test_globals_that_workers_read_stay_with_what_builds_them(program):
    text = program(
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--scale')\n"
        "args = parser.parse_args()\nargs.shift = 1\nprint(args)\n"
        + rows("scaled(index)")
        + "def scaled(n):\n    return n * args.scale + args.shift\n\n"
        + LOOP
    ).fix()
    assert (
        "\nparser.add_argument('--scale')\nargs = parser.parse_args()\nargs.shift = 1\n\n" in text
    )
    assert "\n    print(args)\n" in text


@pytest.mark.parametrize(
    "filling",
    [
        "for n in range(9):\n    TABLE[n] = n",
        "TABLE.update(a=1)",
        "def fill(table):\n    table[0] = 1\nfill(TABLE)",
        "def fill():\n    global TABLE\n    TABLE = {0: 1}\nfill()",
        "def fill():\n    for n in range(9):\n        TABLE[n] = n\nfill()",
        "import tables\ntables.fill(TABLE)",
    ],
)
def test_what_fills_a_global_stays(program, filling):
    text = program(f"TABLE = {{}}\n{filling}\n" + rows("TABLE[index]") + LOOP).fix()
    assert f"\n{filling}\n" in text


def test_state_of_another_module_stays(program):
    made = program(
        "import config\nconfig.load(3)\n" + rows("config.SCALE") + LOOP,
        config="SCALE = None\ndef load(n):\n    global SCALE\n    SCALE = n\n",
    )
    assert "\nconfig.load(3)\n" in made.fix()


def test_what_definitions_need_stays(program):
    text = program(
        "import settings\nlimit = settings.read()\nwidth = settings.read()\n"
        "def clip(n, top=limit):\n    return n\n\nclass Net:\n    size = width\n\n"
        + rows("0")
        + LOOP
    ).fix()
    assert "\nlimit = settings.read()\nwidth = settings.read()\n" in text


def test_what_importers_read_stays(program):
    made = program(
        "net = nn.Linear(2, 2)\nspare = torch.zeros(2)\n" + rows("0") + QUIET_LOOP,
        report="from main import net\n",
    )
    made.assert_fixed_to(
        "net = nn.Linear(2, 2)", 'if __name__ == "__main__":\n    spare = torch.zeros(2)'
    )
    assert "\nnet = " in made.text()


@pytest.mark.parametrize("work", ["print(net)", "torch.save(net, 'net.pt')", "open('done', 'w')"])
def test_unsafe_if_an_importer_could_tell_that_the_work_is_gone(program, work):
    made = program(
        "net = nn.Linear(2, 2)\n" + rows("0") + QUIET_LOOP + work, report="from main import net\n"
    )
    made.assert_unsafe("TMP201", "report.py:1 imports this script, and may rely on what main.py:16")


@pytest.mark.parametrize(
    "work",
    [
        "for row in DataLoader(Rows(), num_workers=2):\n    kept['rows'].append(row)",
        "optimizer = torch.optim.SGD(net.parameters(), 0.1)\n" + QUIET_LOOP + "optimizer.step()",
        "for each in net.parameters():\n    each.requires_grad = False\n" + QUIET_LOOP,
        "torch.manual_seed(0)\n" + QUIET_LOOP,
    ],
)
def test_unsafe_if_the_work_changes_what_an_importer_gets(program, work):
    made = program(
        "net, kept = nn.Linear(2, 2), {'rows': []}\n" + rows("0") + work,
        report="from main import kept, net\n",
    )
    made.assert_unsafe("TMP201", "report.py:1 imports this script")


@pytest.mark.parametrize(
    ("passing_on", "use"),
    [
        ("from main import *\nprint(Rows)", "from common import *\nprint(spare)"),
        ("import main\nprint(main.Rows)", "import common\nprint(common.main.spare)"),
    ],
)
def test_what_is_read_through_another_module_stays(program, passing_on, use):
    main = rows("0") + QUIET_LOOP + "spare = torch.zeros(2)\n"
    assert "\nspare = " in program(main, common=passing_on, report=use).fix()


def test_a_call_that_fills_what_an_importer_gets_stays(program):
    main = "kept = {}\ndef fill(table):\n    table['a'] = 1\nfill(kept)\n" + rows("0") + QUIET_LOOP
    assert "\nfill(kept)\n" in program(main, report="from main import kept\n").fix()


def test_unsafe_if_a_module_of_its_folder_is_loaded_by_a_computed_name(program):
    main = "import importlib\nimportlib.import_module(f'loaders.{input()}')"
    toy = "from torch.utils.data import DataLoader\nnext(iter(DataLoader([1], num_workers=2)))"
    program(main, loaders_dir_toy=toy).assert_unsafe("TMP201", "whose names are not known")


def test_a_star_import_stays_below_what_it_may_override(program):
    main = "import argparse\nargs = argparse.ArgumentParser().parse_args()\nEPOCHS = 10\n"
    made = program(main + "from local import *\n" + rows("0") + LOOP, local="EPOCHS = 2")
    text = made.fix()
    assert text.index("EPOCHS = 10") < text.index("from local import *")


def test_withheld_if_a_module_reads_the_script_as_main(program):
    made = program(
        "rate = 1\nimport helper\n" + rows("0") + LOOP, helper="from __main__ import rate"
    )
    made.assert_withheld("TMP201", "helper.py:1 imports the script as `__main__`")


def test_withheld_if_it_is_imported_in_order_to_run(program):
    program(rows("0") + LOOP, run="import main\n").assert_withheld("TMP201", "in order to run it")


def test_path_edits_stay_with_their_inputs(program):
    text = program(
        "import sys, places\nfolder = places.find()\nsys.path.append(folder)\nimport extra\n"
        + rows("0")
        + LOOP
    ).fix()
    assert "\nfolder = places.find()\nsys.path.append(folder)\nimport extra\n" in text


def test_joins_an_existing_guard(program):
    text = program(
        rows("0") + LOOP + '\nif __name__ == "__main__":\n    print(1)\nprint(2)\n'
    ).fix()
    assert text.count("__main__") == 1
    assert text.endswith("        print(batch)\n\n    print(1)\n    print(2)\n")


@pytest.mark.parametrize("made", ["nn.Linear(1, 1).share_memory()", "mp.Lock()", "mp.Queue()"])
def test_withheld_if_a_worker_reaches_a_connection_as_a_global(program, made):
    program(f"""
        link = {made}

        def work():
            print(link)

        mp.Process(target=work).start()
    """).assert_withheld("TMP201", "as a global")


def test_withheld_if_a_worker_reads_the_launching_loops_variable(program):
    program("""
        def work():
            print(rank)

        for rank in range(2):
            mp.Process(target=work).start()
    """).assert_withheld("TMP201", "sets or changes a global")


def test_withheld_if_a_global_changes_between_launches(program):
    text = "scale = 1\n" + rows("scale") + LOOP + "scale = 2\n" + LOOP
    program(text).assert_withheld("TMP201", "changes between launches")


def test_change_after_the_last_launch_is_guarded(program):
    text = program("scale = 1\n" + rows("scale") + LOOP + "scale = 2\n").fix()
    assert text.endswith("\n    scale = 2\n")


def test_random_global_is_unsafe(program):
    made = program("DATA = torch.randn(9)\n" + rows("DATA[index]") + LOOP)
    made.assert_unsafe("TMP201", "different value")


def test_seeded_global_stays_with_its_seed(program):
    text = program(
        "torch.manual_seed(0)\nDATA = torch.randn(9)\n" + rows("DATA[index]") + LOOP
    ).fix()
    assert "\ntorch.manual_seed(0)\nDATA = torch.randn(9)\n" in text


def test_tabs_and_strings_are_kept(program):
    text = program(
        'import multiprocessing\ndef work():\n\tpass\nprint("""a\nb""")\n'
        "multiprocessing.Process(target=work).start()\n",
        raw=True,
    ).fix()
    assert text.endswith('\tprint("""a\nb""")\n\tmultiprocessing.Process(target=work).start()\n')


def test_what_a_test_runner_would_read_stays(program):
    script = "import torch\nnet = torch.nn.Linear(1, 1)\ndef test_it():\n    assert net\n"
    made = program("", test_net=script + "torch.multiprocessing.spawn(print)\ntest_it()\n")
    made.fix()
    assert made.text("test_net").startswith(script)


def test_named_tuple_stays_where_pickle_finds_it(program):
    text = program("""
        import collections
        jobs = mp.Queue()
        Job = collections.namedtuple("Job", "n")
        mp.Process(target=print, args=(jobs,)).start()
        jobs.put(Job(3))
    """).fix()
    assert '\nJob = collections.namedtuple("Job", "n")\n' in text


@pytest.mark.parametrize(
    ("user", "why"),
    [
        ("import runpy\nrunpy.run_path('main.py')", "runpy"),
        ("import main\nprint(main.torch, getattr(main, 'batch'))", "starts processes"),
    ],
)
def test_withheld_if_another_file_uses_it_indirectly(program, user, why):
    program(rows("index") + LOOP, user=user).assert_withheld("TMP201", why)


@pytest.mark.parametrize(
    ("made", "is_safe"), [("os.path.join(os.getcwd(), 'a')", True), ("os.listdir()", False)]
)
def test_unknown_code_cannot_change_a_path(program, made, is_safe):
    script = program(
        f"import elsewhere\nfrom settings import HOME\n{rows('len(HOME)')}"
        "for epoch in range(2):\n    sum(DataLoader(Rows(), num_workers=2))\n"
        "    elsewhere.save(HOME)\n",
        settings=f"import os\nHOME = {made}",
    )
    [finding] = script.findings()
    assert (finding.fix is not None and not finding.fix_note) == is_safe


def test_a_modules_metadata_stays_at_module_level(program):
    text = program(f"print(1)\n__all__ = ['Rows']\n{rows('index')}{LOOP}").fix()
    assert "\n__all__ = ['Rows']\n" in text and text.count("__main__") == 1


@pytest.mark.parametrize(
    ("top", "work", "kept"),
    [
        ("", "if len(sys.argv) < 2:\n    sys.exit(print('usage'))", "KEPT = sys.argv[1]"),
        ("def check():\n    if len(sys.argv) < 2: exit(print())", "check()", "KEPT = sys.argv[1]"),
        ("", "if os.name != 'nt':\n    sys.exit(print('no'))", "import winreg as KEPT"),
        ("class KEPT:\n    k = 1", "print(KEPT.k)", "KEPT.k = 2"),
        ("def KEPT(): pass\nKEPT.k = 1", "print(KEPT.k)", "KEPT.k = 2"),
        ("KEPT = 1", "print('a')", "sys.stdout = sys.stderr"),
        ("KEPT = 1", "print(len(sys.path))", "sys.path.append('a')"),
        ("", "sys.argv += [print('a')]", "class KEPT:\n    last = sys.argv[-1]"),
        ("", "print(dir())", "KEPT = 1"),
        ("def show():\n    try: print(KEPT)\n    except NameError: pass", "show()", "KEPT = 1"),
        ("from base import Base", "print(len(Base.kinds))", "class KEPT(Base):\n    pass"),
    ],
)
def test_nothing_moves_above_work_that_could_tell(program, top, work, kept):
    text = program(
        f"import os, sys\n{top}\n{work}\n{kept}\n{rows('KEPT')}{LOOP}",
        base="class Base:\n    kinds = []\n    def __init_subclass__(cls): Base.kinds.append(cls)",
    ).fix()
    assert text.rindex(work.partition("\n")[0]) < text.index(kept)


@pytest.mark.parametrize("kept", ["KEPT: Kind = 1", "class KEPT:\n    field: list[Kind]"])
def test_what_an_annotation_needs_stays(program, kept):
    text = program(f"print(1)\nKind = tuple[int, int]\n{kept}\n{rows('KEPT')}{LOOP}").fix()
    assert "\nKind = tuple[int, int]\n" in text


def test_definitions_move_above_a_check_that_exits(program):
    check = "import sys\nif len(sys.argv) < 2:\n    sys.exit(print('usage'))\nSIZE = 3\n"
    assert program(check + rows("SIZE") + LOOP).fix().count("__main__") == 1


@pytest.mark.parametrize(
    ("setup", "work", "later"),
    [
        ("data = numpy.ones(4)\npart = data[:2]", "print(part)", "data /= 2\nX = data"),
        ("data = {'a': [1]}\npart = data['a']", "print(part)", "data['a'][0] = 2\nX = data"),
        ("data = list(letters())", "print(data.pop(0))", "X = list(data)\ndel data"),
        ("data = [{'a': 1}]", "for each in data:\n    each['b'] = 2", "X = data[0]['b']"),
        ("data = numpy.random.default_rng(0)", "print(data.random())", "X = data.random()"),
        ("data = collections.defaultdict(int)", "print(data['a'])", "X = len(data)"),
        (
            "data = argparse.ArgumentParser()\npart = data.add_argument_group()",
            "part.add_argument('--n', default=1)",
            "X = data.parse_args([]).n",
        ),
    ],
)
def test_parent_and_worker_get_what_they_got(program, setup, work, later):
    lines = ["import argparse, collections, numpy", setup, work, later, rows("X") + QUIET_LOOP]
    made = program("\n".join(lines))

    def run(text, name):
        printed = []
        variables = {"__name__": name, "letters": lambda: "abc"}
        variables["print"] = lambda each: printed.append(repr(each))
        exec(text.replace("num_workers=2", "sampler=[]"), variables)
        return repr(variables["X"]), printed

    before = run(made.text(), "__main__")
    fixed = made.fix()
    assert run(fixed, "__main__") == before
    assert run(fixed, "__mp_main__")[0] == before[0]


def test_a_smoke_test_is_run_by_being_imported(program):
    script = "import torch\ntorch.multiprocessing.spawn(print)\n"
    program("", tests_dir_test_net=script).assert_unsafe("TMP201", "a test runner may import")


def test_a_seed_that_forked_workers_drop_is_not_left_for_spawned_ones(program):
    program("""
        import random

        random.seed(0)

        def work():
            print(random.random())

        mp.Process(target=work).start()
        """).assert_fixed_to('if __name__ == "__main__":\n    random.seed(0)')


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("eval.yaml", "model:\n  _target_: main.Net"),
        ("eval.json", '{"class_path": "main.Net"}'),
        ("other.py", 'import gym\ngym.register("a", entry_point="main:Net")'),
    ],
)
def test_what_a_class_that_is_named_elsewhere_reads_stays(program, name, text):
    net = "size = int(input())\nclass Net:\n    def __init__(self):\n        self.size = size\n"
    made = program(net + rows("index") + QUIET_LOOP)
    (made.folder / name).write_text(text)
    assert "\nsize = int(input())" in made.fix()


def test_a_server_may_import_the_script_for_its_app(program):
    made = program("import flask\n" + rows("index") + LOOP + "app = flask.Flask(__name__)\n")
    made.assert_unsafe("TMP201", "a server may import this script")


@pytest.mark.parametrize(
    ("set_up", "value"),
    [
        ("torch.distributed.init_process_group('gloo')", "torch.distributed.get_rank()"),
        ("import accelerate\naccelerate.Accelerator()", "torch.distributed.get_world_size()"),
        ("import hydra\nhydra.initialize('conf')", "hydra.compose('main')"),
    ],
)
def test_what_stays_may_need_what_is_guarded(program, set_up, value):
    made = program(f"{set_up}\nVALUE = {value}\n" + rows("VALUE") + LOOP)
    made.assert_unsafe("TMP201", "each worker would run main.py:")


@pytest.mark.parametrize("reader", ["import data", "class Data:\n    scale = config.cfg.SCALE"])
def test_a_change_stays_for_a_reader_that_does_not_name_the_table(program, reader):
    change = "config.cfg.merge_from_file('a.yaml')"
    made = program(
        f"import config\n{change}\n{reader}\n" + rows("index") + LOOP,
        config="from yacs.config import CfgNode\ncfg = CfgNode()\ncfg.SCALE = 1",
        data="import config\nSCALE = config.cfg.SCALE",
    )
    assert f"\n{change}" in made.fix()


def test_a_seeding_that_does_more_stays(program):
    text = program("""
        import random

        def seed_everything():
            random.seed(0)
            torch.manual_seed(0)

        seed_everything()

        def work():
            print(random.random())

        mp.Process(target=work).start()
        """).fix()
    assert "\nseed_everything()\n" in text


def test_a_helper_may_set_up_what_workers_need(program):
    helper = "def set_up():\n    torch.set_default_dtype(torch.float64)\nset_up()\n"
    program(helper + rows("index") + LOOP).assert_unsafe("TMP201", "would go without")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.sh", 'python -c "import torch; from main import Rows"'),
        ("ci.yml", "run: python -c 'import os, main'"),
        ("bin/train", "#!/usr/bin/env python\nimport main"),
        ("sweep.py", 'import os\nos.execvp("python", ["python", "-c", "import os; import main"])'),
    ],
)
def test_withheld_if_a_command_imports_it(program, name, text):
    made = program(rows("index") + LOOP)
    (made.folder / "bin").mkdir()
    (made.folder / name).write_text(text)
    made.assert_withheld("TMP201", "imports this script in a command")
    (made.folder / name).write_text(text.replace("main", "other.main"))
    assert "__main__" in made.fix()


def test_what_sets_a_modules_variables_by_computed_names_stays(program):
    setting = "for key in open('keys').read().split():\n    setattr(config, key.upper(), 2)\n"
    made = program(f"import config\n{setting}{rows('config.SIZE')}{LOOP}", config="SIZE = 6")
    assert f"\n{setting}" in made.fix()


def test_unsafe_if_executed_text_may_set_what_workers_read(program):
    made = program(f"size = 4\nexec(open('settings.py').read())\n{rows('size')}{LOOP}")
    made.assert_unsafe("TMP201", "may change a global that workers read")


@pytest.mark.parametrize(
    ("top", "why"),
    [
        ("import pandas\nX = pandas.read_csv('a').sample(frac=1)", "a different value"),
        ("import datasets\nX = datasets.load_dataset('a').train_test_split()", "a different value"),
        ("import pandas\nX = pandas.Timestamp.now()", "a different value"),
        (
            "import numpy, pandas\nnumpy.random.seed(0)\nshown = pandas.read_csv('a').sample()\n"
            "X = numpy.random.rand()",
            "a different value",
        ),
        ("X = float(input())", "ask for input"),
        ("import codec\ncodec.register_format('x')\nX = codec.read('a')", "without main.py:10"),
    ],
)
def test_unsafe_if_a_workers_import_would_give_another_global(program, top, why):
    program(f"{top}\n{rows('X')}{LOOP}").assert_unsafe("TMP201", why)


@pytest.mark.parametrize(
    "set_up", ["tqdm.tqdm.pandas()", "yaml.SafeLoader.add_constructor('!x', print)"]
)
def test_what_extends_a_library_stays_at_module_level(program, set_up):
    top = f"import tqdm, yaml\n{set_up}\nX = yaml.safe_load(open('a'))\n"
    assert f"\n{set_up}\n" in program(f"{top}{rows('X')}{LOOP}").fix()


@pytest.mark.parametrize(
    "app",
    ["app: fastapi.FastAPI = fastapi.FastAPI()", "def make():\n    return flask.Flask('a')"],
)
def test_unsafe_however_the_script_makes_its_web_app(program, app):
    made = program(f"import fastapi, flask\n{app}\n{rows(1)}{LOOP}")
    made.assert_unsafe("TMP201", "a server may import")


def test_unsafe_if_a_command_names_a_global_of_the_script(program):
    made = program(f"from elsewhere import create\n{rows(1)}{LOOP}app = create()\n")
    (made.folder / "Dockerfile").write_text('CMD ["hypercorn", "main:app"]\n')
    made.assert_unsafe("TMP201", "for its `app`")


@pytest.mark.parametrize(
    "user",
    [
        "class LoaderCase(unittest.TestCase):\n    def test_it(self):\n        print(first)",
        "@pytest.fixture\ndef batch():\n    return first",
    ],
)
def test_what_a_test_runner_calls_keeps_its_globals(program, user):
    top = f"import pytest, unittest\n{rows(1)}first = list(DataLoader(Rows(), num_workers=2))\n"
    program(f"{top}{user}\n").assert_withheld("TMP201", "importers or definitions use")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("import gymnasium\n    gymnasium.register('Short-v0')", "sets up"),
        ("from PIL import Image\n    Image.MAX_IMAGE_PIXELS = None", "sets up"),
        ("import plugins", "without the import"),
    ],
)
def test_unsafe_if_a_helper_sets_a_library_up(program, body, why):
    made = program(f"def prepare():\n    {body}\n\nprepare()\n{rows(1)}{LOOP}", plugins="")
    made.assert_unsafe("TMP201", why)


@pytest.mark.parametrize(
    "body",
    ["torch.backends.cudnn.benchmark = True", "logging.getLogger().addHandler(library.Handler())"],
)
def test_a_helper_may_set_up_what_no_worker_misses(program, body):
    top = f"import library, logging\ndef prepare():\n    {body}\n\nprepare()\n"
    assert "    prepare()" in program(f"{top}{rows(1)}{LOOP}").fix()


@pytest.mark.parametrize(
    ("made", "loop"),
    [
        ("json.load(open('a'))", "for row in sorted(X, key=len):\n    row['y'] -= 1"),
        ("json.load(open('a'))\nbig = [r for r in X if r]", "for row in big:\n    row['y'] = 0"),
        ("nn.Sequential(nn.Dropout())", "for _, layer in X.named_modules():\n    layer.p = 0"),
        ("nn.Sequential(nn.Dropout())", "for layer in list(X.children()):\n    layer.eval()"),
    ],
)
def test_a_loop_that_changes_the_parts_of_a_workers_global_stays(program, made, loop):
    text = program(f"import json\nX = {made}\n{loop}\n{rows('X')}{LOOP}").fix()
    assert f"\n{loop}\n" in text


def test_a_star_import_stays_below_work_whose_builtin_it_may_replace(program):
    text = program(f"print(max(1, 2))\nfrom numpy import *\n{rows(1)}{LOOP}").fix()
    assert text.index("max(1, 2)") < text.index("import *")


def test_unsafe_if_guarded_work_draws_between_a_seed_and_an_import_that_draws(program):
    top = "torch.manual_seed(0)\nnet = nn.Linear(2, 2)\nimport tables\n"
    made = program(f"{top}{rows('tables.T')}{LOOP}", tables="import torch\nT = torch.randn(4)")
    made.assert_unsafe("TMP201", "a different value")


def test_unsafe_if_a_worker_looks_a_global_up_by_its_name(program):
    item = "'{X}'.format(**globals())"
    program(f"X = sum(range(3))\n{rows(item)}{LOOP}").assert_unsafe(
        "TMP201", "may look up a global"
    )


def test_a_loop_that_only_uses_the_items_is_work(program):
    top = "from pathlib import Path\nX = [Path('a')]\nfor path in X:\n    path.symlink_to('b')\n"
    assert "\n    for path in X:" in program(f"{top}{rows('X')}{LOOP}").fix()


def test_withheld_if_what_stays_needs_a_name_of_a_guard(program):
    top = "if __name__ == '__main__':\n    tag = 'run'\nX = [tag]\n"
    program(f"{top}{rows('X')}{LOOP}").assert_withheld("TMP201", "without `tag`")


@pytest.mark.parametrize(
    ("default", "legacy", "moves"),
    [
        ("1", "import sys\nsys.argv = ['']", False),
        ("1", "import argparse\nargparse.ArgumentParser().parse_known_args()", False),
        ("os.getenv('CACHE')", "import os\nos.environ['CACHE'] = 'a'", False),
        ("os.getenv('CACHE')", "import dotenv\ndotenv.load_dotenv()", False),
        ("1", "import os\nos.environ['CACHE'] = 'a'", True),
    ],
)
def test_an_import_that_could_change_the_flags_stays_below_them(program, default, legacy, moves):
    text = program(
        "import argparse, os\nparser = argparse.ArgumentParser()\n"
        f"parser.add_argument('--cache', default={default})\nargs = parser.parse_args()\n"
        f"import legacy\n{rows('index')}{LOOP}",
        legacy=legacy,
    ).fix()
    assert (text.index("import legacy") < text.index("parse_args")) == moves


@pytest.mark.parametrize(
    "change", ["config.SIZE = len(sys.argv)", "setattr(config, sys.argv[1], 5)"]
)
def test_what_sets_a_global_that_a_later_import_reads_stays_at_module_level(program, change):
    text = program(
        f"import sys, config\n{change}\nfrom data import Rows\n{LOOP}",
        config="SIZE = 1",
        data=f"from torch.utils.data import Dataset\nfrom config import SIZE\n{rows('SIZE')}",
    ).fix()
    assert f"\n{change}\n" in text


@pytest.mark.parametrize(
    ("shared", "why"),
    [
        ("VALUE = torch.randn(2)", "a different `VALUE`"),
        ("rows = [1, 2]\nrandom.shuffle(rows)\nVALUE = rows[:1]", "a different `VALUE`"),
        ("words = list(set('ab'))\nVALUE = dict.fromkeys(words)", "a different `VALUE`"),
        ("VALUE = f'runs/{time.time()}'", "a different `VALUE`"),
        ("if input():\n    random.seed(1)\nVALUE = random.random()", "a different `VALUE`"),
        ("random.seed(1)\nVALUE = random.random()", ""),
        ("random.seed(1)\nrandom.seed()\nVALUE = random.random()", "a different `VALUE`"),
        ("rows = [1]\nrandom.shuffle(rows)\nVALUE = [random.Random]", ""),
        ("VALUE = [1]\nprint(VALUE, time.time())", ""),
        ("STARTED = time.time()\nVALUE = [1]", ""),
    ],
)
def test_an_imported_global_has_to_come_out_the_same_in_a_worker(program, shared, why):
    made = program(
        f"from shared import VALUE\n{rows('VALUE')}{LOOP}",
        shared=f"import random, time, torch\n{shared}",
    )
    if why:
        made.assert_unsafe("TMP201", why)
    else:
        assert "__main__" in made.fix()


@pytest.mark.parametrize(
    ("code", "is_safe"),
    [
        ("ROOT = os.path.abspath('data')\nos.chdir('runs')", False),
        ("ROOT = os.getcwd() + '/data'\nos.chdir('runs')", False),
        ("ROOT = os.path.abspath(__file__)\nos.chdir('runs')", True),
        ("HERE = __file__\nROOT = os.path.abspath(HERE)\nos.chdir('runs')", True),
        ("ROOT = os.path.abspath('data')", True),
    ],
)
def test_a_workers_import_runs_in_the_folder_of_the_launch(program, code, is_safe):
    made = program(f"import os\n{code}\n{rows('ROOT')}{LOOP}")
    if is_safe:
        assert "__main__" in made.fix()
    else:
        made.assert_unsafe("TMP201", "would get another `ROOT`")


def test_a_spawned_worker_has_other_hashes(program):
    program(f"{rows('hash(str(index))')}{LOOP}").assert_unsafe("TMP201", "other hashes")


@pytest.mark.parametrize(("read", "is_safe"), [("epoch", False), ("scale", True)])
def test_a_class_that_is_stepped_between_epochs_is_not_stepped_in_a_worker(program, read, is_safe):
    made = program(
        "class Schedule:\n    epoch, scale = 0, 1\n\n"
        "    @classmethod\n    def step(cls):\n        cls.epoch += 1\n\n"
        f"{rows(f'Schedule.{read}')}"
        "for _ in range(2):\n    list(DataLoader(Rows(), num_workers=2))\n    Schedule.step()\n"
    )
    if is_safe:
        assert "__main__" in made.fix()
    else:
        made.assert_unsafe("TMP201", "would not see what")


COMMAND = "import click, hydra\n{top}\n@{decorator}\ndef main(*_):\n    {loop}\n\nmain()\n"
HYDRA = "hydra.main(version_base=None)"


def command(program, decorator, top="", item="0"):
    loop = "list(DataLoader(Rows(), num_workers=2))"
    return program(COMMAND.format(top=f"{top}\n{rows(item)}", decorator=decorator, loop=loop))


@pytest.mark.parametrize("decorator", ["click.command()", HYDRA])
def test_the_call_of_a_command_is_work_though_it_sets_its_library_up(program, decorator):
    command(program, decorator).assert_fixed_to('if __name__ == "__main__":\n    main()')


@pytest.mark.parametrize("path", ["Path('a').resolve()", "os.getcwd()", "open('a', 'rb').read()"])
def test_hydra_may_leave_the_folder_in_which_the_import_ran(program, path):
    made = command(program, HYDRA, f"import os\nfrom pathlib import Path\nDATA = {path}", "DATA")
    made.assert_unsafe("TMP201", "would get another `DATA`")


def test_what_a_doctest_needs_stays(program):
    doubled = 'def doubled():\n    """\n    >>> doubled()\n    4\n    """\n    return 2 * size\n'
    assert "\nsize = " in program(f"size = len(input())\n{doubled}{rows('0')}{LOOP}").fix()


def test_withheld_if_a_test_imports_the_script_through_pytest(program):
    made = program(rows("0") + LOOP, test_it="import pytest\npytest.importorskip('main')")
    made.assert_withheld("TMP201", "importorskip")


def test_withheld_if_a_notebook_imports_the_script_by_a_magic(program, notebook):
    made = program(rows("0") + LOOP)
    (made.folder / "plots.ipynb").write_bytes(notebook("%aimport main\nprint(main.batch)"))
    made.assert_withheld("TMP201", "imports this script")


def test_unsafe_if_a_callback_changes_what_workers_read(program):
    top = "SETTINGS = {'scale': 1}\ndef choose(*given):\n    SETTINGS['scale'] = given[2]"
    decorators = "click.command()\n@click.option('--scale', callback=choose)"
    command(program, decorators, top, "SETTINGS['scale']").assert_unsafe("TMP201", "changes")


def test_unsafe_if_a_launcher_runs_the_file_that_its_arguments_name(program):
    made = program(rows("0") + LOOP, start="import runpy, sys\nrunpy.run_path(sys.argv.pop(1))")
    made.assert_unsafe("TMP201", "whose names are not known")
