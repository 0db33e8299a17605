"""Programs that a library enters or configures: Lightning, click and absl."""

import pytest

LIGHTNING = """
import {package} as L

def loader(workers=2):
    return DataLoader(torch.arange(8), num_workers=workers)

class Steps(L.LightningModule):
    def training_step(self, batch, index): ...
    def validation_step(self, batch, index): ...
    def test_step(self, batch, index): ...
    def predict_step(self, batch, index): ...
"""
HOOKS = {
    "fit": {"train_dataloader", "val_dataloader"},
    "validate": {"val_dataloader"},
    "test": {"test_dataloader"},
    "predict": {"predict_dataloader"},
}
READ = """
def read(workers):
    list(DataLoader(torch.arange(8), num_workers=workers))
"""


def codes(made):
    return [finding.code for finding in made.findings()]


def lightning(program, text, package="lightning"):
    return program(LIGHTNING.format(package=package) + text)


@pytest.mark.parametrize("package", ["lightning", "lightning.pytorch", "pytorch_lightning"])
def test_trainer_iterates_the_loader_that_it_is_given(program, package):
    text = "L.Trainer().fit(Steps(), loader())  # expect: TMP201\n"
    lightning(program, text, package).assert_as_marked()


@pytest.mark.parametrize(
    "text",
    [
        "L.Trainer().fit(Steps(), loader(workers=0))\n",
        'if __name__ == "__main__":\n    L.Trainer().fit(Steps(), loader())\n',
        "batches = loader()\nL.Trainer().save_checkpoint('last.ckpt')\n",
    ],
)
def test_trainer_that_starts_no_worker_at_import_needs_no_guard(program, text):
    assert codes(lightning(program, text)) == []


@pytest.mark.parametrize("hook", sorted(set().union(*HOOKS.values())))
@pytest.mark.parametrize("stage", HOOKS)
def test_trainer_iterates_the_loaders_of_its_stage_only(program, stage, hook):
    text = f"""
class Model(Steps):
    def {hook}(self):
        return loader()

L.Trainer().{stage}(Model())
"""
    assert codes(lightning(program, text)) == (["TMP201"] if hook in HOOKS[stage] else [])


def test_trainer_sets_a_data_module_up_before_it_asks_for_loaders(program):
    text = """
class Data(L.LightningDataModule):
    def setup(self, stage=None):
        self.batches = loader()

    def train_dataloader(self):
        return self.batches

L.Trainer().fit(Steps(), datamodule=Data())  # expect: TMP201
"""
    lightning(program, text).assert_as_marked()


@pytest.mark.parametrize("fabric", ["L.Fabric", "L.fabric.Fabric"])
def test_fabric_hands_back_the_loader_that_it_sets_up(program, fabric):
    text = f"""
batches = {fabric}().setup_dataloaders(loader())
for batch in batches:  # expect: TMP201
    print(batch)
"""
    lightning(program, text).assert_as_marked()


@pytest.mark.parametrize(("seeding", "found"), [("L.seed_everything(rank)", []), ("", ["TMP503"])])
def test_seed_everything_seeds_a_worker(program, seeding, found):
    text = f"""
def sample(rank):
    {seeding}
    print(torch.randn(4))

if __name__ == "__main__":
    for rank in range(2):
        mp.get_context("fork").Process(target=sample, args=(rank,)).start()
"""
    assert codes(lightning(program, text)) == found


@pytest.mark.parametrize(("default", "found"), [(2, ["TMP201"]), (0, [])])
@pytest.mark.parametrize("names", ['"--num-workers"', '"-j", "--num-workers"'])
def test_click_option_gives_its_default_to_the_command(program, names, default, found):
    text = f"""
import click

@click.command()
@click.option("--epochs", default=3)
@click.option({names}, default={default})
def main(epochs, num_workers):
    read(num_workers)

main()
"""
    assert codes(program(READ + text)) == found


@pytest.mark.parametrize(("default", "found"), [(2, ["TMP201"]), (0, [])])
def test_absl_flag_has_its_default(program, default, found):
    text = f"""
from absl import app, flags

FLAGS = flags.FLAGS
flags.DEFINE_integer("epochs", 3, "passes over the data")
flags.DEFINE_integer("workers", {default}, "loader processes")

def main(argv):
    read(FLAGS.workers)

app.run(main)
"""
    assert codes(program(READ + text)) == found


def test_absl_flag_is_read_in_another_module(program):
    text = """
from absl import app, flags

import settings

def main(argv):
    read(flags.FLAGS.workers)

app.run(main)  # expect: TMP201
"""
    settings = """
        from absl import flags

        flags.DEFINE_integer(name="workers", default=2, help="loader processes")
    """
    program(READ + text, settings=settings).assert_as_marked()


@pytest.mark.parametrize(
    ("ending", "found"),
    [("app.run(main)", ["TMP201"]), ('if __name__ == "__main__":\n    app.run(main)', [])],
)
def test_absl_runs_main_where_it_is_told_to(program, ending, found):
    text = f"from absl import app\n\ndef main(argv):\n    read(2)\n\n{ending}\n"
    assert codes(program(READ + text)) == found


@pytest.mark.parametrize("inner", ["packages/feeds", "packages/feeds/src"])
@pytest.mark.parametrize("packaging", ["pyproject.toml", "setup.py", "notes.txt"])
def test_an_inner_distribution_is_taken_to_be_installed(program, inner, packaging):
    made = program("""
        from feeds import collator

        if __name__ == "__main__":
            list(DataLoader([1], num_workers=2, collate_fn=collator()))
        """)
    (package := made.folder / inner / "feeds").mkdir(parents=True)
    (package / "__init__.py").write_text("def collator():\n    return lambda rows: rows\n")
    (made.folder / "packages/feeds" / packaging).touch()
    assert [each.code for each in made.findings()] == ["TMP202"] * (packaging != "notes.txt")


@pytest.mark.parametrize("namesake", ["src/feeds", "tools/feeds", "tools/feeds/other"])
def test_a_submodule_is_looked_for_in_the_root_that_has_it(program, namesake):
    made = program("", raw=True)
    texts = {
        f"{namesake}.py": "",
        "feeds/rows.py": "collate = lambda rows: rows",
        "tools/train.py": "from torch.utils.data import DataLoader\n"
        "from feeds.rows import collate\n"
        "if __name__ == '__main__':\n"
        "    list(DataLoader([1], num_workers=2, collate_fn=collate))\n",
    }
    for name, text in texts.items():
        (made.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (made.folder / name).write_text(text)
    assert [each.code for each in made.findings()] == ["TMP202"]


def test_a_namespace_package_comes_before_an_inner_distribution(program):
    made = program(
        """
        from feeds.rows import collate

        if __name__ == "__main__":
            list(DataLoader([1], num_workers=2, collate_fn=collate))  # expect: TMP202
        """,
        feeds_dir_rows="collate = lambda rows: rows",
        vendored_dir_setup="",
        vendored_dir_feeds_dir___init__="",
    )
    made.assert_as_marked()


def test_an_init_file_at_the_root_does_not_hide_the_projects_packages(program):
    made = program(
        "",
        __init__="",
        kit_dir___init__="",
        kit_dir_parts="collate = lambda rows: rows",
        kit_dir_feeds="""
            from torch.utils.data import DataLoader
            from kit.parts import collate

            def feed():
                return DataLoader([1], num_workers=2, collate_fn=collate)  # expect: TMP202
        """,
    )
    made.assert_as_marked()


def test_a_spawned_worker_does_not_import_a_packages_main_module(program):
    script = """
        import multiprocessing
        def work(): ...
        multiprocessing.get_context("spawn").Process(target=work).start()
    """
    [finding] = program("", kit_dir___init__="", kit_dir___main__=script).findings()
    assert finding.message.startswith("`work`, which a package's `__main__.py` defines, is sent")
