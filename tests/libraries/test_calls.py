"""What the models believe of other libraries' calls. An absent library is skipped."""

import ast
import importlib.util
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from torchmp_lint.models.libraries.vector_envs import PICKLING_WRAPPERS
from torchmp_lint.models.python.files import TEXT_READING_MODES
from torchmp_lint.models.python.paths import SUMMARY_WRITER, WHOLE_FILES
from torchmp_lint.models.tables.calls import Meaning
from torchmp_lint.models.tables.collectives import RAY_BY_RANK
from torchmp_lint.models.tables.names import LOADER_SUBCLASSES, canonical
from torchmp_lint.models.tables.torch_api import OUTPUT_TENSORS
from torchmp_lint.models.tables.unmodelled import COUNT_THREADS
from torchmp_lint.models.torch.lightning_hooks import _DATA_POSITIONS

pytestmark = [pytest.mark.executes, pytest.mark.libraries]

OWNERS = {
    "to_csv": "pandas.DataFrame",
    "save_pretrained": "transformers.PreTrainedModel",
    "from_pretrained": "transformers.PreTrainedModel",
    "save_to_disk": "datasets.Dataset",
    "load_from_disk": "datasets",
}


def holds(name, code, **environment):
    """The code has the object of that name as `it`. Importing a library may change a process."""
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        pytest.skip(f"needs {name}: run `make test-libraries`")
    head = f"import inspect, pkgutil\nit = pkgutil.resolve_name({name!r})\n"
    subprocess.run([sys.executable, "-c", head + code], env=os.environ | environment, check=True)


@pytest.mark.parametrize("call", WHOLE_FILES)
def test_a_files_path_is_the_argument_that_the_table_says(call):
    _, position, keyword = WHOLE_FILES[call]
    names = "[each for each in inspect.signature(it).parameters if each != 'self']"
    name = f"{OWNERS[call]}.{call}" if call in OWNERS else call
    holds(name, f"assert {names}[{position}] == {keyword!r}")


@pytest.mark.parametrize("call", Meaning.IN_THREAD.value.split())
def test_these_call_their_first_argument_with_the_others_in_a_thread(call):
    code = (
        "import asyncio, threading\n"
        "given, thread = asyncio.run(it(lambda x: (x, threading.get_ident()), 7))\n"
        "assert given == 7 and thread != threading.get_ident()"
    )
    holds(call, code)


def test_a_boolean_decision_of_lightning_is_reduced():
    code = (
        "from unittest.mock import MagicMock\n"
        "strategy = MagicMock(root_device='cpu')\n"
        "it.reduce_boolean_decision(strategy, True)\n"
        "strategy.reduce.assert_called_once()"
    )
    holds("lightning.pytorch.strategies.DDPStrategy", code)


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
@pytest.mark.parametrize(
    "belief",
    [
        "accelerate.PartialState(cpu=True).process_index == dist.get_rank()",
        "not hasattr(accelerate.Accelerator(cpu=True).prepare(model), 'in_features')",
        "accelerate.Accelerator(cpu=True).prepare_model(model, evaluation_mode=True) is model",
    ],
    ids=["it joins the process group", "it wraps a model", "but not for evaluation"],
)
def test_what_accelerate_does_as_a_rank(tmp_path, belief):
    if importlib.util.find_spec("accelerate") is None:
        pytest.skip("needs accelerate: run `make test-libraries`")
    script = tmp_path / "main.py"
    script.write_text(
        "import accelerate, torch, torch.distributed as dist\n"
        f"model = torch.nn.Linear(2, 2)\nassert {belief}\n"
        "dist.barrier()\ndist.destroy_process_group()\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*torchrun, *options, script], env=environment, check=True, timeout=300)


@pytest.mark.parametrize("call", Meaning.HF_DATASET.value.split())
def test_these_are_ways_to_make_a_dataset(call):
    holds(call, "assert callable(it)")


def test_a_trial_gets_its_configuration_first_and_then_the_parameters():
    code = (
        "from unittest.mock import patch\n"
        "with patch('ray.tune.trainable.util._ParameterRegistry') as registry:\n"
        "    registry().get.return_value = 7\n"
        "    trial = it(lambda config, extra: (config, extra), extra=7)\n"
        "assert trial({'rate': 1}) == ({'rate': 1}, 7)"
    )
    holds("ray.tune.with_parameters", code)


def test_the_trainer_of_transformers_has_no_workers_by_default():
    holds("transformers.TrainingArguments", "assert it.dataloader_num_workers == 0")


def test_the_parser_of_trl_gives_one_instance_of_each_dataclass():
    code = (
        "from dataclasses import make_dataclass\n"
        "Settings = make_dataclass('Settings', [('workers', int, 4)])\n"
        "assert tuple(it((Settings,)).parse_args_and_config([])) == (Settings(4),)"
    )
    holds("trl.TrlParser", code)


@pytest.mark.parametrize("stage", ["map", "select", "map_tuple"])
def test_pickling_a_pipeline_of_webdataset_takes_its_stages_along(stage):
    code = (
        "import pickle, pytest\n"
        "rows = it.WebDataset('a.tar', shardshuffle=False)\n"
        f"pickle.dumps(rows.{stage}(print))\n"
        "same = lambda row: row\n"
        f"for made in (rows.{stage}(same), it.DataPipeline(it.{stage}(same))):\n"
        "    pytest.raises(pickle.PicklingError, pickle.dumps, made)"
    )
    holds("webdataset", code)


@pytest.mark.parametrize(
    ("hook", "options", "reductions"),
    [
        ("validation_step", "", 1),
        ("test_step", "", 1),
        ("training_step", "on_step=False, on_epoch=True", 1),
        ("training_step", "", 3),
    ],
)
def test_when_lightning_syncs_what_is_logged(hook, options, reductions):
    stage = {"training_step": "fit", "validation_step": "validate", "test_step": "test"}[hook]
    code = f"""
import torch
class Model(it.LightningModule):
    def configure_model(self):
        self.layer = torch.nn.Linear(1, 1)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())
    def {hook}(self, batch):
        self.log("loss", batch, sync_dist=True, batch_size=1, {options})
        return self.layer(batch).sum()
quiet = dict(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu")
trainer = it.Trainer(strategy="ddp", devices=1, **quiet)
sent = []
trainer.strategy.reduce = lambda value, *_, **__: sent.append(value) or value
trainer.{stage}(Model(), torch.utils.data.DataLoader(torch.ones(3)))
assert sum(each.is_floating_point() for each in sent) == {reductions}, sent
"""
    holds("lightning", code, GLOO_SOCKET_IFNAME="lo")


@pytest.mark.parametrize("name", LOADER_SUBCLASSES)
def test_these_loaders_start_workers_as_torchs_does(name):
    code = """if True:
        import multiprocessing, torch
        loader = it([1, 2], batch_size=2, num_workers=2, multiprocessing_context="spawn")
        batches = iter(loader)
        assert isinstance(loader, torch.utils.data.DataLoader) and next(batches).tolist() == [1, 2]
        assert [type(e).__name__ for e in multiprocessing.active_children()] == ["SpawnProcess"] * 2
    """
    holds(name, code)


def test_the_modes_of_gymnasium_stand_for_their_names():
    holds("gymnasium.VectorizeMode", "assert it('async') is it.ASYNC")


@pytest.mark.parametrize("mode", [*TEXT_READING_MODES, "w", "a", "rb", "wb"])
def test_cloudpickle_takes_only_a_text_file_that_can_be_read(tmp_path, mode):
    (tmp_path / "rows").write_text("1")
    send = f"it(open({str(tmp_path / 'rows')!r}, {mode!r}))"
    refused = f"import pytest\npytest.raises(Exception, lambda: {send}).match('pickle')"
    holds("cloudpickle.dumps", send if mode in TEXT_READING_MODES else refused)


def test_cloudpickle_refuses_a_file_of_h5py():
    code = (
        "import cloudpickle, io, pytest\n"
        "pytest.raises(TypeError, cloudpickle.dumps, it(io.BytesIO(), 'w'))"
    )
    holds("h5py.File", code)


def test_only_a_forked_child_can_open_an_hdf5_file_that_is_open_for_writing(tmp_path):
    code = f"""
import multiprocessing
path = {str(tmp_path / "a.h5")!r}
with it(path, "w"):
    for method, status in (("fork", 0), ("spawn", 1)):
        child = multiprocessing.get_context(method).Process(target=it, args=(path, "r"))
        child.start()
        child.join()
        assert child.exitcode == status, method
"""
    holds("h5py.File", code)


TINY_BERT = """
import torch, transformers
sizes = dict(hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
config, ids = transformers.BertConfig(**sizes), torch.ones(1, 2, dtype=int)
"""


def test_the_named_outputs_of_a_transformer_are_tensors_with_a_graph():
    code = (
        f"{TINY_BERT}outputs = {{**it.BertModel(config)(ids), **it.BertForMaskedLM(config)(ids)}}\n"
        f"assert all(outputs[name].grad_fn for name in {sorted(OUTPUT_TENSORS)})"
    )
    holds("transformers", code)


def test_a_model_of_peft_runs_the_one_that_it_is_given(tmp_path):
    code = f"""{TINY_BERT}
first, second = transformers.BertModel(config), transformers.BertModel(config)
adapted = it.get_peft_model(first, it.LoraConfig())
adapted.save_pretrained({str(tmp_path)!r})
assert adapted.get_base_model() is first
assert it.PeftModel.from_pretrained(second, {str(tmp_path)!r}).get_base_model() is second
assert not any(each.requires_grad for each in second.parameters())
assert list(inspect.signature(it.PeftModel.from_pretrained).parameters)[3] == "is_trainable"
"""
    holds("peft", code, HF_HUB_OFFLINE="1")


def test_the_parser_of_trl_reads_the_file_that_is_named(tmp_path):
    (tmp_path / "run.yaml").write_text("workers: 2")
    code = (
        "from dataclasses import make_dataclass\n"
        "Settings = make_dataclass('Settings', [('workers', int, 4)])\n"
        f"given = ['--config', {str(tmp_path / 'run.yaml')!r}]\n"
        "assert tuple(it((Settings,)).parse_args_and_config(given)) == (Settings(2),)"
    )
    holds("trl.TrlParser", code)


def test_lightnings_command_builds_the_classes_that_its_file_names(tmp_path):
    (tmp_path / "run.yaml").write_text(
        "trainer: {max_epochs: 3, logger: false}\n"
        "model: {class_path: __main__.Model, init_args: {layer: {class_path: torch.nn.ReLU}}}"
    )
    code = f"""
import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self, layer: torch.nn.Module):
        super().__init__()
        self.layer = layer
made = it(run=False, args=["-c", {str(tmp_path / "run.yaml")!r}])
assert isinstance(made.model.layer, torch.nn.ReLU) and made.trainer.max_epochs == 3
"""
    holds("lightning.pytorch.cli.LightningCLI", code)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("accelerate.Accelerator", "it().device"),
        ("transformers.TrainingArguments", "it().device"),
        ("lightning.Fabric", "it(accelerator='auto').device"),
        ("lightning.Trainer", "it(accelerator='auto', logger=False).strategy.root_device"),
    ],
)
def test_a_framework_picks_cuda_where_torch_says_that_there_is_some(name, device):
    code = f"""
import torch
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 1
torch.cuda.set_device = lambda device: None
torch.accelerator.is_available = torch.cuda.is_available
torch.accelerator.current_accelerator = lambda **_: torch.device("cuda")
assert {device}.type == "cuda"
"""
    holds(name, code)


def test_with_no_count_lightning_starts_a_rank_for_each_gpu():
    code = """
import torch
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 2
torch.cuda.set_device = lambda device: None
assert type(it(logger=False).strategy).__name__ == "DDPStrategy"
assert it(logger=False, accelerator="cpu").num_devices == 1
"""
    holds("lightning.Trainer", code)


def test_gym_makes_its_vector_environments_in_processes_by_default():
    code = (
        "import gym\n"
        "assert isinstance(it('CartPole-v1', 2), gym.vector.AsyncVectorEnv)\n"
        "assert isinstance(it('CartPole-v1', 2, False), gym.vector.SyncVectorEnv)"
    )
    holds("gym.vector.make", code)


@pytest.mark.parametrize("call", Meaning.ASKS_WORKER.value.split())
def test_these_ask_which_worker_they_are_in(call):
    holds(call, "assert 'worker_info(' in inspect.getsource(it).partition(':')[2]")


def test_freezing_a_module_of_lightning_ends_its_graphs():
    code = (
        "import torch\nmade = it()\nmade.layer = torch.nn.Linear(1, 1)\nmade.freeze()\n"
        "assert made.layer(torch.ones(1)).grad_fn is None"
    )
    holds("lightning.LightningModule", code)


@pytest.mark.parametrize("used", ["inner", "torchmetrics.MetricCollection([inner])"])
def test_a_metric_keeps_its_result_until_it_is_updated(used):
    code = f"""
import torchmetrics
from unittest.mock import MagicMock
inner = it()
metric = {used}
inner.sync = MagicMock()
for step in (lambda: metric.update(1), metric.compute, lambda: metric.update(1)):
    step()
    metric.compute()
assert inner.sync.call_count == 2
"""
    holds("torchmetrics.MeanMetric", code)


def test_lightning_has_a_barrier_after_setup_and_after_the_start_of_a_fit():
    code = """
import torch
seen = []
class Model(it.LightningModule):
    def setup(self, stage):
        self.layer = torch.nn.Linear(1, 1)
        seen.append("setup")
    def configure_optimizers(self):
        seen.append("optimizers")
    def on_fit_start(self):
        seen.append("fit")
    def on_train_start(self):
        seen.append("train")
    def training_step(self, batch):
        pass
trainer = it.Trainer(max_epochs=1, barebones=True, accelerator="cpu")
trainer.strategy.barrier = lambda *_: seen.append("barrier")
trainer.fit(Model(), torch.utils.data.DataLoader([1]))
assert seen[seen.index("setup") + 1] == seen[seen.index("fit") + 1] == "barrier", seen
seen.clear()
trainer.strategy.checkpoint_io.save_checkpoint = lambda *_, **__: seen.append("saved")
trainer.strategy.save_checkpoint({}, "last.ckpt")
assert seen == ["saved"]
"""
    holds("lightning", code)


def test_accelerate_seeds_torch_and_may_add_the_rank():
    code = (
        "import torch\nit(7)\nassert torch.initial_seed() == 7\n"
        "assert list(inspect.signature(it).parameters)[1] == 'device_specific'"
    )
    holds("accelerate.utils.set_seed", code)


def test_hydra_takes_its_global_package_with_two_underscores(tmp_path):
    (tmp_path / "main.yaml").write_text("defaults: [base]")
    (tmp_path / "base.yaml").write_text("# @package __global__\nworkers: 2")
    code = f"with it.initialize_config_dir({str(tmp_path)!r}, version_base=None):"
    holds("hydra", f"{code} assert it.compose('main').workers == 2")


def test_a_summary_writer_makes_its_folder(tmp_path):
    writer = f"pkgutil.resolve_name({SUMMARY_WRITER!r})"
    holds("tensorboard", f"{writer}(log_dir={str(tmp_path / 'logs')!r}).close()")
    assert (tmp_path / "logs").is_dir()


@pytest.mark.parametrize("name", PICKLING_WRAPPERS)
def test_a_pickling_wrapper_calls_what_it_holds(name):
    holds(name, "import pickle; assert pickle.loads(pickle.dumps(it(lambda: 3)))() == 3")


@pytest.mark.parametrize("name", ["TransformReward", "TransformObservation", "TransformAction"])
def test_a_transforming_wrapper_calls_its_function_in_a_step(name):
    space = "" if name == "TransformReward" else ", None"
    code = f"""
calls = []
env = it.wrappers.{name}(it.make("Pendulum-v1"), lambda each: calls.append(1) or each{space})
env.reset()
calls.clear()
env.step(env.action_space.sample())
assert calls"""
    holds("gymnasium", code)


def test_a_dataset_of_graphs_is_indexed_through_get():
    code = "assert type('Rows', (it,), dict(len=lambda _: 9, get=lambda _, n: -n))()[2] == -2"
    holds("torch_geometric.data.Dataset", code)


def test_a_part_of_a_dataset_of_graphs_is_a_shallow_copy():
    code = """
whole = type('Rows', (it,), dict(len=lambda _: 9, get=lambda _, n: n))()
whole.mark = []
for part in whole[:2], whole[[1, 2]], whole.shuffle(), whole.index_select([1]):
    assert type(part) is type(whole) and part is not whole and part.mark is whole.mark"""
    holds("torch_geometric.data.Dataset", code)


def test_no_dataset_of_graphs_pickles_in_a_way_of_its_own():
    code = """
classes = [each for each in vars(it.datasets).values() if isinstance(each, type)]
hooks = {"__getstate__", "__reduce__", "__reduce_ex__"}
assert classes and all(issubclass(each, it.data.Dataset) for each in classes)
assert all(hooks.isdisjoint(vars(base)) for each in classes for base in each.__mro__[:-1])"""
    holds("torch_geometric", code)


def test_a_series_is_pickled_with_its_name_and_a_table_without():
    code = """
import pickle
series, table = it.Series([1]), it.DataFrame([1])
series.name = table.name = "train"
series, table = pickle.loads(pickle.dumps((series, table)))
assert series.name == "train" and not hasattr(table, "name")"""
    holds("pandas", code)


def test_lightning_knows_the_epoch_hooks_of_its_first_version():
    hooks = "('training_epoch_end', 'validation_epoch_end')"
    code = f"assert all(each in inspect.getsource(it) for each in {hooks})"
    holds("lightning.pytorch.trainer.configuration_validator", code)


def test_easydict_keeps_its_entries_as_attributes():
    holds("easydict.EasyDict", "assert vars(it(data=dict(workers=2)).data) == dict(workers=2)")


@pytest.mark.parametrize("name", ["munch.DefaultMunch.fromDict", "dotmap.DotMap"])
def test_these_wrappers_give_entries_as_attributes(name):
    holds(name, "assert it(dict(data=dict(workers=2))).data.workers == 2")


def test_the_arguments_of_a_trainer_have_a_setter_for_its_workers():
    code = """made = it("out")
assert made.set_dataloader(1, 1, False, 2) is made and made.dataloader_num_workers == 2
assert made.set_dataloader().dataloader_num_workers == 0"""
    holds("transformers.TrainingArguments", code)


@pytest.mark.parametrize(
    "name",
    [
        "transformers.trainer_seq2seq.Seq2SeqTrainer",
        "transformers.training_args_seq2seq.Seq2SeqTrainingArguments",
        "trl.trainer.dpo_trainer.DPOTrainer",
        "trl.trainer.sft_config.SFTConfig",
    ],
)
def test_a_long_name_is_the_same_class_as_its_short_one(name):
    assert canonical(name) != name
    holds(name, f"assert it is pkgutil.resolve_name({canonical(name)!r})")


def test_configargparse_extends_the_standard_parser():
    code = """import argparse, configargparse
assert issubclass(it, argparse.ArgumentParser) and configargparse.ArgParser is it
assert it.add is it.add_argument"""
    holds("configargparse.ArgumentParser", code)


def test_the_other_readers_of_yaml_take_what_they_are_believed_to(tmp_path):
    (path := tmp_path / "a.yaml").write_text("n: 2")
    holds("oyaml.safe_load", "assert it('n: 2') == dict(n=2)")
    holds("ruamel.yaml.YAML", f"import pathlib\nassert it().load(pathlib.Path('{path}'))['n'] == 2")


def test_pebble_takes_a_timeout_before_the_arguments_and_gives_a_maps_results_as_one():
    code = """
with it(1) as pool:
    assert pool.submit(pow, 60, 2, 3).result() == 8
    assert pool.schedule(pow, (2,), dict(exp=3)).result() == 8
    assert list(pool.map(pow, [2], [3], timeout=60).result()) == [8]"""
    holds("pebble.ProcessPool", code)


def test_submitit_gives_a_job_for_each_item(tmp_path):
    code = f"assert [job.result() for job in it('{tmp_path}').map_array(pow, [2], [3])] == [8]"
    holds("submitit.LocalExecutor", code)


def test_lightnings_command_takes_the_last_default_file(tmp_path):
    for count in (1, 2):
        (tmp_path / f"{count}.yaml").write_text(f"trainer: {{max_epochs: {count}}}")
    files = [str(tmp_path / f"{count}.yaml") for count in (1, 2)]
    code = f"""
from lightning.pytorch.demos.boring_classes import BoringModel
cli = it(BoringModel, args=[], run=False, parser_kwargs={{"default_config_files": {files!r}}})
assert cli.trainer.max_epochs == 2"""
    holds("lightning.pytorch.cli.LightningCLI", code)


def test_pickling_takes_a_lightning_module_from_its_trainer():
    code = """
import pickle
module = it.LightningModule()
module.trainer = it.Trainer(logger=False)
assert pickle.loads(pickle.dumps(module))._trainer is None"""
    holds("lightning", code)


def test_hydra_registers_its_resolvers_only_as_it_starts():
    code = """
from omegaconf import OmegaConf
names = ["hydra", "now", "python_version"]
assert not any(map(OmegaConf.has_resolver, names))
with it.initialize_config_module("json", version_base=None):
    assert all(map(OmegaConf.has_resolver, names))"""
    holds("hydra", code)


def test_wandb_watch_only_adds_hooks():
    """Read from its source, since a run would start wandb's service."""
    if (spec := importlib.util.find_spec("wandb")) is None:
        pytest.skip("needs wandb: run `make test-libraries`")
    source = Path(spec.origin).with_name("sdk").joinpath("wandb_watch.py").read_text("utf-8")
    [watch] = (each for each in ast.parse(source).body if getattr(each, "name", "") == "_watch")
    calls = (each for each in ast.walk(watch) if isinstance(each, ast.Call))
    given_model = [each for each in calls if re.search(r"\bmodel\b", ast.unparse(each))]
    callees = {ast.unparse(each.func) for each in given_model} - {"isinstance", "type", "TypeError"}
    assert callees and all("hook" in each for each in callees)


@pytest.mark.parametrize(("stage", "position"), _DATA_POSITIONS.items())
def test_where_a_stage_takes_its_data_module(stage, position):
    names = "list(inspect.signature(it).parameters)[1:]"
    holds(f"lightning.Trainer.{stage}", f"assert {names}[{position}] == 'datamodule'")


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("pandas.DataFrame", "it({'n': range(99)}).sample(frac=1).n"),
        ("datasets.Dataset", "it.from_dict({'n': range(99)}).shuffle()['n']"),
        ("datasets.Dataset", "it.from_dict({'n': range(99)}).train_test_split()['train']['n']"),
    ],
)
def test_these_methods_draw_from_numpys_generator(name, draw):
    code = f"""
import numpy
def rows(seed):
    numpy.random.seed(seed)
    return list({draw})
assert rows(0) == rows(0) != rows(1)
"""
    holds(name, code)


def test_tqdm_adds_methods_to_pandas():
    has = "hasattr(it, 'progress_apply')"
    holds("pandas.Series", f"import tqdm\nassert not {has}\ntqdm.tqdm.pandas()\nassert {has}")


def test_monais_workers_seed_what_has_a_method_for_it():
    code = """
import numpy
class Crops:
    rng = numpy.random.default_rng(0)
    def __len__(self): return 2
    def __getitem__(self, index): return self.rng.random()
def distinct():
    return len(set(map(float, it(Crops(), 2, multiprocessing_context="fork"))))
assert distinct() == 1
Crops.set_random_state = lambda self, seed: setattr(self, "rng", numpy.random.default_rng(seed))
assert distinct() == 2
"""
    holds("monai.data.DataLoader", code)


@pytest.mark.parametrize(
    ("given", "expected"),
    [("", ["batch"]), ("'epoch'", ["epoch"]), ("'batch_and_epoch'", ["batch", "epoch"])],
)
def test_lightning_calls_a_prediction_writer_at_its_interval(given, expected):
    code = f"""
import torch
seen = []
class Writer(it.pytorch.callbacks.BasePredictionWriter):
    def write_on_batch_end(self, trainer, module, outputs, indices, batch, index, loader):
        seen.append("batch")
    def write_on_epoch_end(self, trainer, module, outputs, indices):
        seen.append("epoch")
class Model(it.LightningModule):
    def forward(self, batch):
        return batch
quiet = dict(logger=False, enable_progress_bar=False, accelerator="cpu")
it.Trainer(callbacks=[Writer({given})], **quiet).predict(Model(), torch.utils.data.DataLoader([1]))
assert seen == {expected}, seen
"""
    holds("lightning", code)


def test_torchrun_starts_one_rank_by_default():
    holds("torch.distributed.run", "assert it.parse_args(['main.py']).nproc_per_node == '1'")


def test_a_generator_with_no_list_to_divide_stays_in_its_process(tmp_path):
    code = f"""
import os
def rows(count, labels):
    yield dict(pid=os.getpid())
made = it(rows, gen_kwargs=dict(count=2, labels=["a"]), num_proc=2, cache_dir={str(tmp_path)!r})
assert made["pid"] == [os.getpid()]
"""
    holds("datasets.Dataset.from_generator", code, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(("made", "copies"), [("rows", 2), ("rows.to_iterable_dataset(2)", 1)])
def test_only_a_stream_divides_itself_among_a_loaders_workers(made, copies):
    code = f"""
import torch
rows = it.from_dict(dict(a=[1, 2]))
class Packed(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from {made}
loader = torch.utils.data.DataLoader(Packed(), num_workers=2, multiprocessing_context="fork")
assert len(list(loader)) == 2 * {copies}
"""
    holds("datasets.Dataset", code)


@pytest.mark.parametrize("hook", ["observation", "action", "reward"])
def test_a_wrapper_calls_its_hook_in_each_step_and_that_for_observations_in_a_reset(hook):
    code = f"""
seen = []
class Wrapper(it.{hook.title()}Wrapper):
    def {hook}(self, value):
        return seen.append(value) or value
env = Wrapper(it.make("CartPole-v1"))
env.reset()
assert len(seen) == {hook == "observation"}
env.step(0)
assert len(seen) == {hook == "observation"} + 1
"""
    holds("gymnasium", code)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((each, "[0, 1, 2, 3], Lambda(Rows().__getitem__)") for each in COUNT_THREADS),
        ("monai.data.ThreadDataLoader", "Rows(), use_thread_workers=True"),
    ],
)
def test_these_workers_of_monais_are_threads(name, arguments):
    code = f"""
import threading
from monai.transforms import Lambda
seen = set()
class Rows(list):
    def __init__(self):
        super().__init__(range(4))
    def __getitem__(self, index):
        seen.add(threading.current_thread())
        return index
list(it({arguments}, num_workers=2))
assert seen - {{threading.main_thread()}}
"""
    holds(name, code)


def test_fabric_moves_what_a_batch_holds():
    code = (
        "import torch\nfabric = it()\nfabric.strategy._root_device = torch.device('meta')\n"
        "assert fabric.to_device((torch.ones(1), 2))[0].is_meta"
    )
    holds("lightning.Fabric", code)


def test_the_trainer_of_transformers_calls_these_in_this_order(tmp_path):
    code = f"""
import accelerate, torch
seen = []
class Net(torch.nn.Linear):
    def forward(self, x, labels):
        return dict(loss=super().forward(x).sum())
class Trainer(it.Trainer): ...
class Listener(it.TrainerCallback): ...
def note(cls, name):
    inherited = getattr(cls, name)
    setattr(cls, name, lambda *args, **kwargs: seen.append(name) or inherited(*args, **kwargs))
order = '''on_train_begin on_epoch_begin on_step_begin training_step compute_loss on_step_end
    on_epoch_end on_train_end prediction_step compute_loss'''.split()
for name in set(order):
    note(Listener if name.startswith("on_") else Trainer, name)
rows = [dict(x=torch.ones(1), labels=0)]
settings = it.TrainingArguments({str(tmp_path)!r}, num_train_epochs=1, use_cpu=True, report_to=[])
trainer = Trainer(Net(1, 1), settings, train_dataset=rows, callbacks=[Listener()])
trainer.train()
trainer.evaluate(rows)
assert seen == order, seen
assert isinstance(trainer.accelerator, accelerate.Accelerator)
assert trainer.state.is_world_process_zero is trainer.state.is_local_process_zero is True
"""
    holds("transformers", code)


def test_ray_train_joins_the_group_and_reports_in_step():
    """By its source, since no test starts Ray."""
    code = f"""
import ray.train.torch.config as backend
assert "dist.init_process_group(" in inspect.getsource(backend._setup_torch_process_group)
assert "acts as a barrier" in it.report.__doc__
assert all(hasattr(it.TrainContext, each) for each in {list(RAY_BY_RANK)})
assert it.ScalingConfig().num_workers == 1
"""
    holds("ray.train", code)


@pytest.mark.parametrize("library", ["multiprocess", "billiard"])
def test_another_librarys_queue_sends_a_copy_of_a_tensor(library):
    code = """
import torch, torch.multiprocessing
queue, sent = it(), torch.ones(1, requires_grad=True) * 2
queue.put(sent)
assert queue.get(timeout=60) == 2 and not sent.is_shared()
"""
    holds(f"{library}.Queue", code)


def test_pydantic_validates_a_dictionary_into_the_model_of_its_field():
    code = """
class Inner(it):
    count: int = 2
class Outer(it):
    inner: Inner | None
assert Outer(inner={}).inner.model_dump() == {"count": 2}
"""
    holds("pydantic.BaseModel", code)


def test_under_its_command_fabric_needs_no_launch(tmp_path):
    script = tmp_path / "main.py"
    script.write_text(
        "import lightning, torch\nlightning.Fabric()\n"
        "assert torch.distributed.get_world_size() == 2"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--devices=2", "--accelerator=cpu", "--strategy=ddp", f"--main-port={port}"]
    holds("lightning.fabric.cli._main", f"it({['run', *options, str(script)]})")


def test_attrs_fills_fields_as_the_model_does():
    code = """
import attr
@it.define(slots=False)
class Record:
    _first: int
    second: list = it.Factory(list)
    third: int = it.field(factory=lambda: "3", converter=int)
    def __attrs_post_init__(self):
        self.fourth = 4
assert vars(Record(first=1)) == dict(_first=1, second=[], third=3, fourth=4)
assert attr.s(type("Old", (), dict(only=attr.ib(attr.Factory(list)))))().only == []
"""
    holds("attrs", code)


@pytest.mark.parametrize(
    ("library", "run"),
    [
        ("lightning", "it.Fabric(callbacks=[Hook()]).call('on_train_end', 1)"),
        (
            "lightning",
            "from lightning.pytorch.demos.boring_classes import BoringModel\n"
            "hook = type('Own', (Hook, it.Callback), {})()\n"
            "model = type('Net', (BoringModel,), dict(configure_callbacks=lambda _: hook))()\n"
            "it.Trainer(max_steps=1, barebones=True).fit(model)",
        ),
        (
            "transformers.trainer_callback",
            "handler = it.CallbackHandler([Hook], None, None, None, None)\n"
            "handler.on_train_end(None, None, it.TrainerControl())",
        ),
    ],
)
def test_these_call_a_callback_too(library, run):
    hook = "seen = []\nclass Hook:\n    def on_train_end(self, *_, **__):\n        seen.append(1)"
    holds(library, f"{hook}\n{run}\nassert seen == [1]")


def test_fastapi_runs_middleware_dependencies_and_background_tasks():
    code = """
import asyncio, threading
from typing import Annotated
from starlette.middleware.base import BaseHTTPMiddleware
app, threads = it.FastAPI(), {}
def note(name):
    threads[name] = threading.current_thread() is threading.main_thread()
async def later():
    note("async")
class Timer(BaseHTTPMiddleware):
    async def dispatch(self, request, following):
        note("middleware")
        return await following(request)
app.add_middleware(Timer)
@app.get("/")
async def page(tasks: it.BackgroundTasks, name: Annotated[str, it.Depends(lambda: "plain")]):
    tasks.add_task(note, name)
    tasks.add_task(later)
async def send(message): ...
request = dict(type="http", method="GET", path="/", headers=[], query_string=b"")
asyncio.run(app(request, asyncio.Event().wait, send))
assert threads == {"middleware": True, "plain": False, "async": True}, threads
"""
    holds("fastapi", code)


def test_a_datasets_format_makes_tensors_on_its_device():
    rows = "it.from_dict(dict(x=[[1.0]])).with_format('torch', device='meta')"
    holds("datasets.Dataset", f"import torch\nassert {rows}[0]['x'].is_meta")


@pytest.mark.parametrize("search", ["lr_find", "scale_batch_size"])
def test_the_tuner_takes_the_data_of_a_fit(search):
    names = f"list(inspect.signature(it.{search}).parameters)"
    expected = ["self", "model", "train_dataloaders", "val_dataloaders"]
    holds("lightning.pytorch.tuner.Tuner", f"assert {names}[:4] == {expected}")


def test_joblib_hands_an_initializer_to_its_workers():
    code = """
import joblib, os
pool = it(2, initializer=os.chdir, initargs=("/",))
assert set(pool(joblib.delayed(os.getcwd)() for _ in range(2))) == {"/"} != {os.getcwd()}
"""
    holds("joblib.Parallel", code)


def test_celery_calls_before_start_ahead_of_a_task():
    code = """
import celery
order = []
class Noting(celery.Task):
    def before_start(self, *given):
        order.append("hook")
def work():
    order.append("task")
it().task(base=Noting)(work).apply()
assert order == ["hook", "task"], order
"""
    holds("celery.Celery", code)


def test_rank_zero_only_gives_none_elsewhere():
    holds("lightning.pytorch.utilities:rank_zero_only", "assert it(int)() is None", RANK="1")


def test_process_map_fails_with_another_context_than_its_locks():
    code = """
import multiprocessing as mp, pytest
mp.set_start_method("fork")
with pytest.raises(RuntimeError, match="fork context"):
    it(abs, [1], mp_context=mp.get_context("spawn"))
"""
    holds("tqdm.contrib.concurrent.process_map", code)


def test_a_worker_of_multiprocess_may_start_no_pool_of_that_library():
    code = """
import pytest
with pytest.raises(AssertionError, match="daemonic"):
    it(1).apply(lambda: it(1))
"""
    holds("multiprocess.Pool", code)


def test_only_make_vec_looks_an_environment_up_in_the_parent():
    code = """
import pytest
it.register("Own-v0", entry_point="gymnasium.envs.classic_control:CartPoleEnv")
it.make_vec("Own-v0", 1, "async", vector_kwargs={"context": "spawn"}).close()
with pytest.raises((EOFError, ConnectionError)):
    it.vector.AsyncVectorEnv([lambda: it.make("Own-v0")], context="spawn")
"""
    holds("gymnasium", code)


def test_fastapi_streams_a_plain_generator_in_a_thread_and_hands_on_its_lifespans_state():
    code = """
import contextlib, threading
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
@contextlib.asynccontextmanager
async def lifespan(app):
    yield {"loop": threading.current_thread()}
app = it.FastAPI(lifespan=lifespan)
def plain(loop):
    yield str(threading.current_thread() is loop)
async def waiting(loop):
    yield next(plain(loop))
@app.get("/{name}")
async def page(name: str, request: it.Request):
    return StreamingResponse(globals()[name](request.state.loop))
with TestClient(app) as client:
    assert [client.get(each).text for each in ("/plain", "/waiting")] == ["False", "True"]
"""
    holds("fastapi", code)


def test_accelerate_saves_only_in_the_main_process(tmp_path):
    code = f"""
import accelerate, os
accelerator = it()
for index in (1, 0):
    accelerate.PartialState().process_index = index
    accelerator.save(1, {str(tmp_path / "a.pt")!r})
    assert os.path.exists({str(tmp_path / "a.pt")!r}) == (index == 0)
"""
    holds("accelerate.Accelerator", code)


def test_celery_forks_after_celeryd_after_setup(tmp_path):
    code = f"""
import os, pathlib, signal
from celery import signals
seen, note = [], pathlib.Path({str(tmp_path / "seen")!r})
@signals.celeryd_after_setup.connect
def before(**_):
    seen.append(os.getpid())
@signals.worker_process_init.connect
def after(**_):
    note.write_text(str(seen == [os.getppid()]))
@signals.worker_ready.connect
def stop(**_):
    while not note.exists():
        pass
    os.kill(os.getpid(), signal.SIGTERM)
it(broker="memory://").worker_main(["worker", "-c", "1"])
"""
    holds("celery.Celery", code, C_FORCE_ROOT="1")
    assert (tmp_path / "seen").read_text() == "True"
