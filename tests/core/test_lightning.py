"""How Lightning's Trainer and Fabric launch, and which hooks they call."""

import json

import pytest

import torchmp_lint

MODULE = """
import lightning as L
from lightning.pytorch.strategies import DDPStrategy

class Net(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 1)

    def training_step(self, batch):
        return self.head(batch).sum()
"""
CURRICULUM = """
class Rows(Dataset):
    def __init__(self):
        self.length = 1

    def __getitem__(self, index):
        return torch.ones(self.length)

class Data(L.LightningDataModule):
    def setup(self, stage):
        if stage == "fit":
            self.rows = Rows()

    def train_dataloader(self):
        return DataLoader(self.rows, num_workers=2, persistent_workers=True)

class Grow(L.Callback):
    def on_train_epoch_end(self, trainer, module):
        trainer.datamodule.rows.length += 1
"""


def codes(program, text):
    return [finding.code for finding in program(MODULE + text).findings()]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ('strategy="ddp_spawn"', ["TMP201"]),
        ('strategy="ddp_spawn_find_unused_parameters_true"', ["TMP201"]),
        ('strategy=DDPStrategy(start_method="spawn")', ["TMP201"]),
        ("strategy=L.strategies.DDPSpawnStrategy()", ["TMP201"]),
        ("plugins=[L.plugins.DDPSpawnPlugin()], strategy=None", ["TMP201"]),
        ("strategy=DDPStrategy()", []),
        ('strategy="ddp"', []),
        ('strategy="ddp_fork"', []),
        ("strategy=input()", []),
        ("", []),
    ],
)
def test_only_a_strategy_that_spawns_needs_a_guard(program, options, found):
    assert codes(program, f"L.Trainer(devices=2, {options}).fit(Net())\n") == found


@pytest.mark.parametrize(
    "hook", ["setup", "configure_optimizers", "on_train_start", "training_step", "on_train_end"]
)
@pytest.mark.parametrize(("strategy", "found"), [("ddp_spawn", ["TMP203"]), ("ddp", [])])
def test_spawned_ranks_lack_what_the_guard_set(program, hook, strategy, found):
    text = f"""
class Weighted(Net):
    def {hook}(self, *args):
        print(weight)

if __name__ == "__main__":
    weight = 2
    L.Trainer(devices=2, strategy="{strategy}").fit(Weighted())
"""
    assert codes(program, text) == found


def test_spawn_pickles_the_data_module_and_the_help_names_a_strategy(program):
    text = """
class Data(L.LightningDataModule):
    def __init__(self):
        self.scale = lambda row: row / self.top

if __name__ == "__main__":
    L.Trainer(devices=2, strategy="ddp_spawn").fit(Net(), Data())
"""
    [finding] = program(MODULE + text).findings()
    assert finding.code == "TMP202" and 'strategy="ddp"' in finding.help
    assert finding.fix is None


@pytest.mark.parametrize("strategy", ["ddp_spawn", "ddp_fork"])
def test_the_parent_gets_the_weights_back_and_ranks_get_its_seed(program, strategy):
    text = f"""
class Manual(Net):
    def training_step(self, batch):
        self.head(torch.randn(3)).sum().backward()
        torch.optim.SGD(self.parameters()).step()

if __name__ == "__main__":
    net = Manual()
    torch.manual_seed(0)
    L.Trainer(devices=2, strategy="{strategy}").fit(net)
    print(net.head(torch.ones(3)))
"""
    assert codes(program, text) == []


@pytest.mark.parametrize(
    ("options", "found"),
    [("", ["TMP505"]), ("max_epochs=1", []), ("reload_dataloaders_every_n_epochs=1", [])],
)
def test_a_callback_runs_between_the_epochs(program, options, found):
    text = f"""
if __name__ == "__main__":
    L.Trainer(callbacks=[Grow()], {options}).fit(Net(), datamodule=Data())
"""
    assert codes(program, CURRICULUM + text) == found


@pytest.mark.parametrize(
    ("first", "options", "found"),
    [
        ("torch.ones(1).cuda()", "devices=2", ["TMP102"]),
        ("torch.ones(1).cuda()", "devices=1", []),
        ("torch.ones(1).cuda()", 'devices=2, accelerator="cpu"', []),
        # Importing Lightning makes this ask NVML.
        ("torch.cuda.is_available()", "devices=2", []),
    ],
)
def test_a_notebook_forks_its_ranks(tmp_path, first, options, found):
    code = f"import torch\nfrom torch import nn\n{MODULE}{first}\nL.Trainer({options}).fit(Net())"
    cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": []}
    (tmp_path / "main.ipynb").write_text(json.dumps({"cells": [cell], "nbformat": 4}))
    assert [each.code for each in torchmp_lint.check(tmp_path, isolated=True)] == found


@pytest.mark.parametrize(
    ("strategy", "ending", "found"),
    [
        ("ddp_fork", "", ["TMP303"]),
        ("ddp_spawn", "", ["TMP303"]),
        ("ddp_spawn", "return net.state_dict()", []),
        ("ddp_fork", "fabric.save('net.ckpt', {'net': net})", []),
        ("ddp", "", []),
    ],
)
def test_fabric_hands_no_weights_back(program, strategy, ending, found):
    text = f"""
def fit(fabric, net):
    net, solver = fabric.setup(net, torch.optim.SGD(net.parameters()))
    fabric.backward(net(torch.ones(3)).sum())
    solver.step()
    {ending}

if __name__ == "__main__":
    net = nn.Linear(3, 1)
    L.Fabric(accelerator="cpu", devices=2, strategy="{strategy}").launch(fit, net)
    print(net(torch.ones(3)))
"""
    assert codes(program, text) == found


@pytest.mark.parametrize(
    ("member", "found", "unfollowed"),
    [("pass", ["TMP201"], 0), ("def _configure_launcher(self): ...", [], 1)],
)
def test_a_subclass_of_a_strategy_starts_as_its_base_does(program, member, found, unfollowed):
    text = f"class Own(DDPStrategy):\n    {member}\n"
    made = program(f'{MODULE}{text}L.Trainer(strategy=Own(start_method="spawn")).fit(Net())\n')
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], len(report.unfollowed)) == (found, unfollowed)


@pytest.mark.parametrize(
    ("defaults", "found"), [("", []), ('gpus=2, strategy="ddp_spawn"', ["TMP201"])]
)
def test_the_flags_of_lightning_1_reach_the_trainer(program, defaults, found):
    made = program(f"""{MODULE}
import argparse
parser = L.Trainer.add_argparse_args(argparse.ArgumentParser())
parser.set_defaults({defaults})
L.Trainer.from_argparse_args(parser.parse_args()).fit(Net())
""")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], report.unfollowed) == (found, ())


def test_the_old_name_of_the_strategy_is_a_flag_too(program):
    made = program(f"""{MODULE}
import argparse
args = L.Trainer.add_argparse_args(argparse.ArgumentParser()).parse_args()
L.Trainer(distributed_backend=args.distributed_backend).fit(Net())
""")
    assert torchmp_lint.check(made.folder, isolated=True).unfollowed == ()


def test_the_strategy_is_read_from_the_container_of_a_run_that_may_resume(program):
    made = program(f"""{MODULE}
import sys
from omegaconf import OmegaConf
cfg = OmegaConf.create(dict(trainer=dict(strategy="ddp_spawn", devices=2)))
if sys.argv[1:]:
    cfg = OmegaConf.load(sys.argv[1] + "/saved")
L.Trainer(**OmegaConf.to_container(cfg.trainer)).fit(Net())  # expect: TMP201
""")
    made.assert_as_marked()


def test_a_data_module_that_no_script_uses_is_set_up_before_its_loaders_are_made(program):
    text = CURRICULUM.replace("self.length = 1", "self.length = lambda: 1")
    assert codes(program, text) == ["TMP202"]


@pytest.mark.parametrize("hook", ["self._feed", "functools.partial(self._feed)"])
def test_a_hook_that_the_instance_chooses_is_called(program, hook):
    text = CURRICULUM.replace("def train_dataloader", "def _feed").replace(
        "    def setup",
        f"    def __init__(self):\n        self.train_dataloader = {hook}\n\n    def setup",
    )
    run = "if __name__ == '__main__':\n    L.Trainer(callbacks=[Grow()]).fit(Net(), Data())\n"
    assert codes(program, f"import functools\n{text}{run}") == ["TMP505"]


@pytest.mark.parametrize(
    ("namespace", "found", "unfollowed"),
    [
        ("argparse.ArgumentParser().parse_args()", [], 0),
        ("argparse.Namespace(**options)", [], 1),
        ("argparse.Namespace(**chosen)", ["TMP201"], 0),
    ],
)
def test_only_a_namespace_that_is_not_wholly_known_may_hide_a_strategy(
    program, namespace, found, unfollowed
):
    made = program(f"""{MODULE}
import argparse, elsewhere
options, chosen = elsewhere.load(), elsewhere.load()
chosen["accelerator"] = "ddp_spawn"
L.Trainer.from_argparse_args({namespace}).fit(Net())
""")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], len(report.unfollowed)) == (found, unfollowed)


@pytest.mark.parametrize(
    "call", ["fit(Net(), None, None, Data(2))", "predict(Net(), None, Data(2))"]
)
def test_a_data_module_may_be_given_by_position(program, call):
    program(f"""
        import lightning as L

        class Net(L.LightningModule): ...

        class Data(L.LightningDataModule):
            def __init__(self, workers=0):
                self.workers = workers

            def train_dataloader(self):
                return DataLoader([lambda: 1], num_workers=self.workers)  # expect: TMP202

            predict_dataloader = train_dataloader

        if __name__ == "__main__":
            L.Trainer().{call}
        """).assert_as_marked()


def test_a_data_module_that_no_script_uses_has_prepared_its_data(program):
    program("""
        import lightning

        class Rows(Dataset):
            def __init__(self, scale):
                self.scale = scale

            def __getitem__(self, index):
                return self.scale(index)

        class Data(lightning.LightningDataModule):
            def prepare_data(self):
                self.rows = Rows(lambda row: row * 2)

            def train_dataloader(self):
                return DataLoader(self.rows, num_workers=2)  # expect: TMP202
    """).assert_as_marked()


CHAINING = """
class Chain:
    def __init__(self, *loaders):
        self.loaders = loaders
    def __iter__(self):
        for loader in self.loaders:
            yield from loader

def chain(*loaders):
    for loader in loaders:
        yield from loader

def batches():
    return {}(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows))

class Data(L.LightningDataModule):
    def train_dataloader(self):
        return batches()

if __name__ == "__main__":
    L.Trainer().fit(Net(), {})
"""


@pytest.mark.parametrize("given", ["Data()", "batches()"])
@pytest.mark.parametrize("chain", ["Chain", "chain"])
def test_the_trainer_goes_through_the_programs_own_iterable(program, chain, given):
    report = torchmp_lint.check(program(MODULE + CHAINING.format(chain, given)).folder)
    assert [each.code for each in report.findings] == ["TMP202"]
    assert not report.unfollowed


@pytest.mark.parametrize("search", ["lr_find", "scale_batch_size"])
def test_the_tuner_goes_through_the_loaders(program, search):
    text = f"L.tuner.Tuner(L.Trainer()).{search}(Net(), DataLoader([1], num_workers=2))"
    [finding] = program(MODULE + text).findings()
    assert finding.code == "TMP201"


SEVERAL_GPUS = """
import os
class Logged(Net):
    def on_train_end(self):
        {}

if __name__ == "__main__":
    {}
"""
GATHER = "if self.global_rank == 0: self.all_gather(self.head.bias)"


@pytest.mark.parametrize(
    ("start", "is_launch"),
    [
        ("L.Trainer().fit(Logged())", True),
        ('L.Trainer(accelerator="gpu", devices="auto").fit(Logged())', True),
        ("L.Trainer(devices=int(input())).fit(Logged())", True),
        ("L.pytorch.cli.LightningCLI(Logged)", True),
        ('L.Trainer(accelerator="cpu").fit(Logged())', False),
        ("L.Trainer(devices=1).fit(Logged())", False),
        ("L.Trainer(gpus=None).fit(Logged())", False),
    ],
)
def test_with_no_count_a_trainer_takes_all_gpus(program, start, is_launch):
    made = program(MODULE + SEVERAL_GPUS.format(GATHER, start))
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (report.launches, report.unfollowed) == (is_launch, ())
    found = [(each.code, each.message.endswith("when devices is above 1")) for each in report]
    assert found == [("TMP601", True)] * is_launch


@pytest.mark.parametrize(("options", "near_miss"), [("", True), ("devices=2", False)])
def test_a_fault_that_tests_no_rank_then_is_a_near_miss(program, options, near_miss):
    race = 'if not os.path.exists("out"): os.makedirs("out")'
    made = program(MODULE + SEVERAL_GPUS.format(race, f"L.Trainer({options}).fit(Logged())"))
    assert {(e.code, e.near_miss) for e in made.findings(strict=True)} == {("TMP610", near_miss)}
