"""The ranks and the hidden collectives of accelerate, Lightning and Fabric."""

import textwrap

import pytest

import torchmp_lint

ACCELERATE = """
import filelock, os, transformers
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

accelerator = Accelerator()
network = nn.BatchNorm1d(4)
optimizer = torch.optim.SGD(network.parameters(), 0.1)
loader = DataLoader(torch.ones(8, 4), shuffle=True)
ordered = accelerator.prepare(DataLoader(torch.ones(8, 4)))
model, optimizer, loader = accelerator.prepare(network, optimizer, loader)
for epoch in range(3):
    for batch in loader:
        loss = model(batch).sum()
        accelerator.backward(loss)
        optimizer.step()
{}
accelerator.wait_for_everyone()
"""
LIGHTNING = """
import lightning as L
from lightning.pytorch.utilities import rank_zero_only
from torchmetrics import MeanMetric

class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.line, self.mean = nn.Linear(1, 1), MeanMetric()

    def training_step(self, batch, index):
        loss = self.line(batch).sum()
{}
        return loss

    @rank_zero_only
    def show(self, value):
        print(value)

trainer = L.Trainer(devices={devices})
trainer.fit(Module(), DataLoader(torch.ones(8, 1)))
"""
FABRIC = """
from lightning import Fabric

fabric = Fabric(devices=2)
fabric.launch()
network = nn.Linear(1, 1)
model, optimizer = fabric.setup(network, torch.optim.SGD(network.parameters(), 0.1))
for batch in fabric.setup_dataloaders(DataLoader(torch.ones(8, 1))):
    loss = model(batch).sum()
    fabric.backward(loss)
    optimizer.step()
{}
"""


def filled(template, body, depth, **others):
    return template.format(textwrap.indent(body, "    " * depth), **others)


def on_main(test, statement):
    return f"if {test}:\n    {statement}"


@pytest.mark.parametrize(
    "body",
    [
        *(
            on_main("accelerator.is_main_process", statement)
            for statement in [
                "print(accelerator.gather(loss))  # expect: TMP601",
                "accelerator.wait_for_everyone()  # expect: TMP601",
                "print(next(iter(loader)))  # expect: TMP601",
                "print(next(iter(ordered)))",
                "accelerator.save_state('a')",
                "accelerator.save(accelerator.get_state_dict(model), 'a')",
                "accelerator.unwrap_model(model)(batch)",
                "with torch.no_grad(): model(batch)  # expect: TMP602",
            ]
        ),
        *(
            f"with {block}:\n"
            "    if accelerator.is_main_process:\n        torch.save(1, 'a.pt')\n"
            f"    torch.load('a.pt'){marker}"
            for block, marker in [
                ("accelerator.main_process_first()", ""),
                ("transformers.TrainingArguments().main_process_first()", ""),
                ("torch.no_grad()", "  # expect: TMP610"),
            ]
        ),
        "if not os.path.exists('a'): os.mkdir('a')  # expect: TMP610",
        "with filelock.FileLock('lock'):\n    os.mkdir('out')  # expect: TMP610",
        "with filelock.FileLock('lock'):\n    if not os.path.exists('a'): os.mkdir('a')",
        "frozen = accelerator.prepare(nn.BatchNorm1d(4).requires_grad_(False))\n"
        + on_main("accelerator.is_main_process", "frozen(batch)"),
        "accelerator.reduce(loss)  # expect: TMP605",
        "if loss < 1:  # expect: TMP603\n    break",
        "if accelerator.gather(loss).mean() < 1:\n    break",
        "if broadcast_object_list([loss.item()])[0] < 1:\n    break",
        "if loss < 1:\n    accelerator.set_trigger()\nif accelerator.check_trigger():\n    break",
    ],
)
def test_accelerate(program, body):
    program(filled(ACCELERATE, body, 1)).assert_as_marked()


@pytest.mark.parametrize(
    "body",
    [
        on_main("self.global_rank == 0", "self.log('a', loss, sync_dist=True)  # expect: TMP601"),
        *(
            on_main("self.trainer.is_global_zero", statement)
            for statement in [
                "self.log('a', loss)",
                "self.log('a', loss, sync_dist=True, rank_zero_only=True)",
                "print(self.all_gather(loss))  # expect: TMP601",
                "print(self.trainer.log_dir)  # expect: TMP601",
                "self.trainer.save_checkpoint('a')  # expect: TMP601",
                "self.trainer.strategy.barrier()  # expect: TMP601",
                "self.trainer.strategy.save_checkpoint({}, 'a')",
                "print(self.mean.compute())  # expect: TMP601",
            ]
        ),
        "self.show(self.mean.compute())",
        "self.mean.compute()\n" + on_main("self.global_rank == 0", "self.mean.compute()"),
        "self.mean.compute()\nself.mean.update(loss)\n"
        + on_main("self.global_rank == 0", "self.mean.compute()  # expect: TMP601"),
        "if loss > 1:  # expect: TMP603\n    self.log('a', loss, sync_dist=True)",
        "if index == 0:\n    self.log('a', loss, sync_dist=True)",
    ],
)
def test_lightning(program, body):
    program(filled(LIGHTNING, body, 2, devices=2)).assert_as_marked()


@pytest.mark.parametrize(
    ("statement", "name", "pin", "stands"),
    [
        ("self.trainer.save_checkpoint('a')", "requirements.txt", "lightning==2.0.9", False),
        ("self.trainer.save_checkpoint('a')", "environment.yml", "- pytorch-lightning=1.9", False),
        ("self.trainer.save_checkpoint('a')", "requirements.txt", "lightning[extra]==2.1.0", True),
        ("self.trainer.save_checkpoint('a')", "requirements.txt", "lightning>=1.9", True),
        ("self.trainer.save_checkpoint('a')", "requirements.txt", "# lightning==1.9", True),
        ("self.trainer.save_checkpoint('a')", "requirements.txt", "ray-lightning==0.3", True),
        ("self.trainer.save_checkpoint('a')", "old/requirements.txt", "lightning==1.9", True),
        ("self.trainer.save_checkpoint('deepspeed')", "requirements.txt", "lightning==1.9", True),
        ("self.log('a', loss, sync_dist=True)", "requirements.txt", "lightning==1.4.9", False),
        ("self.log('a', loss, sync_dist=True)", "requirements.txt", "lightning==1.5.0", True),
        ("self.trainer.strategy.barrier()", "requirements.txt", "lightning==1.4.9", True),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_pinned_lightning_may_lack_the_collective(
    program, statement, name, pin, stands, encoding
):
    made = program(filled(LIGHTNING, on_main("self.global_rank == 0", statement), 2, devices=2))
    assert [each.code for each in made.findings()] == ["TMP601"]
    (made.folder / "old").mkdir()
    (made.folder / name).write_text(f"{pin}\r\ntorch\r\n", encoding)
    assert [each.code for each in made.findings()] == ["TMP601"] * stands
    assert ["pinned Lightning" in each.message for each in made.findings(strict=True)] == [
        not stands
    ]


def test_lightning_on_one_device_has_no_ranks(program):
    body = on_main("self.global_rank == 0", "self.log('a', loss, sync_dist=True)")
    program(filled(LIGHTNING, body, 2, devices=1)).assert_as_marked()


@pytest.mark.parametrize(
    ("hook", "release", "mark"),
    [
        ("prepare_data", "0.8.5", "# expect: TMP611"),
        ("prepare_data", "0.7.6", ""),
        ("setup", "2.6", ""),
    ],
)
def test_what_prepare_data_sets_is_on_one_rank(program, hook, release, mark):
    made = program(
        f"""
        import lightning as L

        class Table(L.LightningDataModule):
            def {hook}(self, stage=None):
                self.rows = torch.ones(8, 1)

            def train_dataloader(self):
                return DataLoader(self.rows)  {mark}

        L.Trainer(devices=2, strategy="ddp").fit(L.LightningModule(), datamodule=Table())
        """
    )
    (made.folder / "requirements.txt").write_text(f"pytorch-lightning=={release}")
    made.assert_as_marked()


@pytest.mark.parametrize(
    "body",
    [
        on_main("fabric.is_global_zero", "fabric.save('a', {})  # expect: TMP601"),
        on_main("fabric.global_rank == 0", "print(fabric.all_reduce(loss))  # expect: TMP601"),
        on_main("fabric.is_global_zero", "print(loss)") + "\nfabric.barrier()",
        "if loss < 1:  # expect: TMP603\n    break",
        "if fabric.all_reduce(loss) < 1:\n    break",
    ],
)
def test_fabric(program, body):
    program(filled(FABRIC, body, 1)).assert_as_marked()


@pytest.mark.parametrize(
    ("test", "marker"),
    [
        ("accelerator.distributed_type == accelerate.DistributedType.DEEPSPEED", ""),
        (
            "accelerator.distributed_type != accelerate.DistributedType.DEEPSPEED",
            "# expect: TMP601",
        ),
        ("accelerator.distributed_type == accelerate.DistributedType.FSDP", "# expect: TMP601"),
        ("sharded", ""),
        ("input()", "# expect: TMP601"),
    ],
)
def test_a_program_may_save_on_rank_0_where_its_model_is_not_sharded(program, test, marker):
    program(f"""
        import accelerate

        sharded = input()
        plugin = accelerate.DeepSpeedPlugin() if sharded else None
        accelerator = accelerate.Accelerator(deepspeed_plugin=plugin)
        if {test}:
            accelerator.save_state("out")
        elif accelerator.is_main_process:
            accelerator.save_state("out")  {marker}
        accelerator.wait_for_everyone()
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("options", "then", "marker"),
    [
        ("", "", ""),
        ("on_step=True", "", "# expect: TMP603"),
        ("", "print(self.all_gather(batch))", "# expect: TMP603"),
    ],
)
def test_a_rank_may_skip_a_log_that_syncs_at_the_end_of_the_epoch(program, options, then, marker):
    program(f"""
        import lightning as L

        class Model(L.LightningModule):
            def validation_step(self, batch):
                if batch.sum() > 0:  {marker}
                    self.log("loss", batch.sum(), sync_dist=True, {options})
                    {then}

        L.Trainer(strategy="ddp", devices=2).validate(Model(), DataLoader(torch.load("rows.pt")))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("writes", "reads", "marker"),
    [
        ("setup", "configure_optimizers", ""),
        ("on_fit_start", "on_train_start", ""),
        ("on_train_start", "on_train_epoch_start", "  # expect: TMP610"),
    ],
)
def test_lightning_has_barriers_between_some_hooks(program, writes, reads, marker):
    program(f"""
        import lightning as L

        class Module(L.LightningModule):
            def {writes}(self, stage=None):
                if self.global_rank == 0:
                    torch.save(1, "a.pt")

            def {reads}(self):
                torch.load("a.pt"){marker}

        L.Trainer(devices=2).fit(Module(), DataLoader([1]))
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("line", "mark"),
    [
        ("if trainer.is_world_process_zero(): trainer.evaluate()", "# expect: TMP601"),
        ("if settings.process_index == 0: trainer.train()", "# expect: TMP601"),
        ("if args.should_save: trainer.save_model()", ""),
        ("if settings.local_rank == 0: trainer.evaluate()", ""),
        ("args.should_save, os.mkdir('a')", "# expect: TMP610"),
        ("if settings.world_size == 1 and not settings.process_index: trainer.train()", ""),
        ("trainer.control.should_save = os.mkdir('a')", ""),
    ],
)
def test_the_trainer_of_transformers_has_ranks_if_its_script_asks_for_one(program, line, mark):
    program(f"""
        import os, transformers

        settings = args = transformers.TrainingArguments("out")
        trainer = transformers.Trainer(nn.Linear(1, 1), settings)
        {line}  {mark}
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("line", "mark"), [("each.grad = ranks.reduce(each.grad)", ""), ("pass", "# expect: TMP606")]
)
def test_accelerate_may_reduce_gradients_by_hand(program, line, mark):
    program(f"""
        import accelerate

        ranks, net = accelerate.Accelerator(), nn.Linear(1, 1)
        ranks.prepare(net)
        ranks.backward(net(torch.ones(1)).sum())  {mark}
        for each in net.parameters():
            {line}
        torch.optim.SGD(net.parameters(), lr=1).step()
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("line", "mark"), [("fabric.seed_everything(0)", "# expect: TMP609"), ("", "")]
)
def test_fabric_seeds_all_ranks_alike(program, line, mark):
    program(f"""
        import lightning

        fabric = lightning.Fabric(devices=2, strategy="ddp")
        fabric.launch()
        {line}
        net = fabric.setup(nn.Linear(1, 1))
        for batch in DataLoader(torch.ones(8, 1), shuffle=True):  {mark}
            net(batch).sum().backward()
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("code", "marker"),
    [
        ("fabric.broadcast(name)", "# expect: TMP605"),
        ("fabric.broadcast(0)", ""),
        ("name = fabric.broadcast(None) if fabric.global_rank else None", ""),
    ],
)
def test_fabric_returns_what_it_receives(program, code, marker):
    sender = "if not fabric.global_rank: fabric.broadcast(name)" if "else" in code else ""
    program(f"""
        import lightning

        fabric, name = lightning.Fabric(devices=2, strategy="ddp"), input()
        fabric.launch()
        {code}  {marker}
        {sender}
        """).assert_as_marked(select=["TMP605"])


EVALUATES = """
import transformers
from helpers import is_first

trainer = transformers.Trainer(nn.Linear(1, 1))
if {}:
    trainer.evaluate()
"""
IS_FIRST = "import torch.distributed as dist\ndef is_first():\n    return dist.get_rank() == 0"


@pytest.mark.parametrize(
    ("test", "command", "has_ranks"),
    [
        ("is_first()", "torchrun --nproc_per_node 2 main.py", True),
        ("is_first()", "accelerate launch \\\n  --num_processes $N \\\n  main.py", True),
        ("is_first()", "deepspeed main.py", True),
        ("is_first()", "torchrun --nnodes 4 --nproc_per_node 1 main.py", True),
        ("is_first()", "python -m torch.distributed.launch --nproc_per_node=8 main.py", True),
        ("is_first()", "deepspeed --include localhost:0,1 main.py", True),
        ("is_first()", "deepspeed --include localhost:0 main.py", False),
        ("is_first()", "CUDA_VISIBLE_DEVICES=3 accelerate launch main.py", False),
        ("is_first()", "torchrun main.py", False),
        ("is_first()", "torchrun --nproc_per_node  1 main.py", False),
        ("is_first()", "torchrun ${ARGUMENTS[@]} main.py", True),
        ("is_first()", "torchrun --nproc_per_node=`nvidia-smi -L | wc -l` main.py", True),
        ("is_first()", "torchrun --nproc_per_node=$(python -c 'print(2); pass') main.py", True),
        ("is_first()", "CUDA_VISIBLE_DEVICES=0 accelerate launch --num_processes 2 main.py", True),
        ("is_first()", "GPUS=1\ntorchrun --nproc_per_node=$GPUS main.py", False),
        ("is_first()", "conda run -n deepspeed python main.py", False),
        ("is_first()", "torchrun --nproc_per_node=1 main.py", False),
        ("torch.distributed.get_rank() == 0", "", True),
        ("is_first()", "torchrun other.py && python main.py", False),
        ("is_first()", "python main.py --deepspeed zero.json", False),
        ("is_first()", "conda activate deepspeed\npython main.py", False),
        ("int(__import__('os').environ['RANK']) == 0 and is_first()", "", True),
        ("is_first():  # As trainer.is_world_process_zero() would\n  if True", "", False),
    ],
)
def test_the_trainer_has_ranks_if_the_project_expects_them(program, test, command, has_ranks):
    made = program(EVALUATES.format(test), helpers=IS_FIRST)
    (made.folder / "run.sh").write_text(command)
    assert [each.code for each in made.findings()] == ["TMP601"] * has_ranks


@pytest.mark.parametrize(
    ("member", "before", "mark"),
    [
        ("MeanMetric()", "pass", "# expect: TMP601"),
        ("MeanMetric(sync_on_compute=False)", "pass", ""),
        ("MeanMetric()", "scores.compute()", ""),
        ("MeanMetric()", "scores.compute(), others.update(1)", ""),
        ("MeanMetric()", "scores.compute(), scores.keys()", ""),
        ("MeanMetric()", "[each.compute() for each in scores.values()]", ""),
        ("MeanMetric()", "scores['mean'].compute()", ""),
        ("mean := MeanMetric()", "scores = others; mean.compute()", ""),
        ("MeanMetric()", "others.compute()", "# expect: TMP601"),
        ("MeanMetric()", "scores.compute(), scores.reset()", "# expect: TMP601"),
    ],
)
def test_a_collection_of_metrics_communicates_as_they_do(program, member, before, mark):
    program(f"""
        import torch.distributed as dist
        from torchmetrics import MeanMetric, MetricCollection

        dist.init_process_group("gloo")
        others = MetricCollection(dict(mean=({member})))
        scores = others.clone(prefix="val")
        {before}
        if dist.get_rank() == 0:
            print(scores.compute())  {mark}
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("given", "intervals"),
    [("", ["batch"]), ("'epoch'", ["epoch"]), ("'batch_and_epoch'", ["batch", "epoch"])],
)
@pytest.mark.parametrize("interval", ["batch", "epoch"])
def test_a_prediction_writer_writes_at_its_interval(program, given, intervals, interval):
    made = program(f"""
        import lightning as L
        from lightning.pytorch.callbacks import BasePredictionWriter

        class Writer(BasePredictionWriter):
            def write_on_{interval}_end(self, trainer, module, predictions, *_):
                torch.save(predictions, "predictions.pt")

        class Module(L.LightningModule):
            def predict_step(self, batch, index):
                return batch * 2

        L.Trainer(devices=2, callbacks=[Writer({given})]).predict(Module(), DataLoader([1]))
    """)
    assert [each.code for each in made.findings()] == ["TMP610"] * (interval in intervals)


@pytest.mark.parametrize(
    ("start", "barrier"),
    [
        ("torch.distributed.init_process_group('gloo')", "dist.barrier()"),
        ("accelerate.Accelerator()", "accelerator.wait_for_everyone()"),
        ("lightning.Fabric(devices=2).launch()", "fabric.barrier()"),
        ("lightning.Trainer(devices=2).fit(nn.Linear(1, 1))", "trainer.strategy.barrier()"),
        ("transformers.Trainer()", "trainer.accelerator.wait_for_everyone()"),
    ],
)
def test_the_help_names_the_frameworks_own_barrier(program, start, barrier):
    (finding,) = program(f"""
        import accelerate, lightning, transformers

        {start}
        if torch.distributed.get_rank() == 0:
            torch.save(1, "a.pt")
        torch.load("a.pt")
    """).findings()
    assert barrier in finding.help


@pytest.mark.parametrize("made", ["MeanMetric()", "MetricCollection([MeanMetric()])"])
@pytest.mark.parametrize(("move", "found"), [("cuda()", ["TMP102"]), ("to('cpu')", [])])
def test_moving_a_metric_uses_cuda(program, made, move, found):
    findings = program(f"""
        from torchmetrics import MeanMetric, MetricCollection

        if __name__ == "__main__":
            {made}.{move}
            mp.get_context("fork").Process(target=lambda: torch.ones(1).cuda()).start()
    """).findings()
    assert [each.code for each in findings] == found


def test_a_trainers_accelerator_lets_the_first_rank_go_first(program):
    program("""
        import os, transformers

        trainer = transformers.Trainer()
        print(trainer.is_world_process_zero())
        with trainer.accelerator.main_process_first():
            if not os.path.exists("a"):
                os.mkdir("a")
        if not os.path.exists("b"):
            os.mkdir("b")  # expect: TMP610
    """).assert_as_marked()


def test_the_cure_for_a_loader_that_accelerate_has_not_prepared_is_to_prepare_it(program):
    findings = program("""
        import accelerate

        accelerator = accelerate.Accelerator()
        model = accelerator.prepare(nn.Linear(4, 1))
        for batch in DataLoader(torch.ones(8, 4)):
            accelerator.backward(model(batch).sum())
    """).findings()
    assert [each.help for each in findings] == ["pass it through `accelerator.prepare`."]


SUBCLASS = """
import transformers

class Trainer(transformers.Trainer):
    def {method}(self, model, inputs, *args, **kwargs):
        loss = model(**inputs).loss
        if {test}:
            print(self.accelerator.gather(loss))  {mark}
        return loss

Trainer(nn.Linear(1, 1)).{stage}()
"""


@pytest.mark.parametrize(
    ("method", "stage", "is_called"),
    [
        ("compute_loss", "train", True),
        ("compute_loss", "evaluate", True),
        ("training_step", "train", True),
        ("training_step", "evaluate", False),
        ("prediction_step", "predict", True),
    ],
)
@pytest.mark.parametrize(
    ("test", "is_by_rank"),
    [
        ("self.accelerator.is_main_process", True),
        ("self.state.is_world_process_zero", True),
        ("self.state.global_step % 10 == 0", False),
    ],
)
def test_the_trainer_calls_its_subclass(program, method, stage, is_called, test, is_by_rank):
    mark = "# expect: TMP601" * (is_called and is_by_rank)
    program(SUBCLASS.format(method=method, stage=stage, test=test, mark=mark)).assert_as_marked()


@pytest.mark.parametrize("event", ["on_step_begin", "on_step_end", "on_train_end"])
def test_a_callback_of_the_trainer_knows_its_rank(program, event):
    program(f"""
        import transformers

        class Sync(transformers.TrainerCallback):
            def {event}(self, args, state, control, **kwargs):
                if state.is_world_process_zero:
                    torch.distributed.barrier()  # expect: TMP601

        transformers.Trainer(callbacks=[Sync()]).train()
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("command", "has_ranks"),
    [
        ("fabric run --devices 2 --accelerator cpu main.py", True),
        ("lightning run model --devices=8 main.py", True),
        ("fabric run --devices 1 main.py", False),
        ("fabric run main.py", False),
    ],
)
def test_fabrics_command_starts_the_ranks(program, command, has_ranks):
    made = program("""
        import lightning

        fabric = lightning.Fabric()
        if fabric.is_global_zero:
            fabric.save("last.ckpt", {})
    """)
    (made.folder / "run.sh").write_text(command)
    assert [each.code for each in made.findings()] == ["TMP601"] * has_ranks


@pytest.mark.parametrize(
    ("line", "mark"),
    [("gather_object(rows)", "# expect: TMP605"), ("rows = gather_object(rows)", "")],
)
def test_the_functions_of_accelerate_return_what_they_gather(program, line, mark):
    program(f"""
        import accelerate
        from accelerate.utils import gather_object

        rows = [accelerate.PartialState().process_index]
        {line}  {mark}
        print(rows)
    """).assert_as_marked()


@pytest.mark.parametrize("call", ["ray.train.report({})", "torch.distributed.barrier()"])
@pytest.mark.parametrize(
    ("workers", "has_ranks"), [("2", True), ("int(input())", True), ("1", False)]
)
def test_the_workers_of_ray_train_are_ranks(program, call, workers, has_ranks):
    made = program(f"""
        import ray.train.torch

        def loop():
            if ray.train.get_context().get_world_rank() == 0:
                {call}  {"# expect: TMP601" * has_ranks}

        scaling = ray.train.ScalingConfig(num_workers={workers})
        ray.train.torch.TorchTrainer(loop, scaling_config=scaling).fit()
    """)
    made.assert_as_marked()
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (report.launches, report.unfollowed) == (1, ())


SAVING = """
import lightning, transformers

class Saver:
    def on_train_end(self, *args, **kwargs):
        if torch.distributed.get_rank() == 0:
            torch.distributed.barrier()  # expect: TMP601

class Net(lightning.LightningModule):
    def configure_callbacks(self):
        return [Saver()]
"""


@pytest.mark.parametrize(
    "run",
    [
        "transformers.Trainer(callbacks=[Saver]).train()",
        "trainer = transformers.Trainer(); trainer.add_callback(Saver); trainer.train()",
        "lightning.Trainer(devices=2).fit(Net())",
        "fabric = lightning.Fabric(devices=2, callbacks=[Saver()])\n"
        "fabric.launch(); fabric.call('on_train_end')",
    ],
)
def test_other_ways_to_give_a_callback(program, run):
    program(SAVING + run).assert_as_marked()


@pytest.mark.parametrize(
    ("names", "found"), [("sums.keys() - {'lr'}", ["TMP604"]), ("sums.keys()", [])]
)
def test_a_difference_of_keys_is_a_set(job, names, found):
    made = job(f"""
        sums = dict(loss=torch.ones(1), top=torch.ones(1), lr=1)
        for name in {names}:
            dist.all_reduce(sums[name])
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize("hook", ["training_step", "compute_loss"])
def test_the_trainer_takes_what_its_hook_returns(program, hook):
    program(f"""
        import transformers

        class Trainer(transformers.Trainer):
            def {hook}(self, model, inputs, *args, **kwargs):
                print(self.is_world_process_zero())
                return self.accelerator.reduce(model(**inputs).loss, "mean")

        Trainer(nn.Linear(1, 1)).train()
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("options", "after", "codes"),
    [
        ("", "torch.load('best.pt')", []),
        ("enable_checkpointing=False", "torch.load('best.pt')", ["TMP610"]),
        ("", "writer = rank_zero_only(lambda: open('log', 'a'))()\nprint(writer)", []),
        ("", "if trainer.is_global_zero: L.Trainer(devices=1).save_checkpoint('a')", []),
        ("", "if trainer.is_global_zero: trainer.save_checkpoint('a')", ["TMP601"]),
    ],
)
def test_what_follows_a_fit(program, options, after, codes):
    made = program(f"""
import lightning as L
from lightning.pytorch.utilities import rank_zero_only

class Module(L.LightningModule):
    def on_train_epoch_end(self):
        if self.trainer.is_global_zero:
            torch.save(self.state_dict(), "best.pt")

trainer = L.Trainer(devices=2, {options})
trainer.fit(Module(), DataLoader(torch.ones(8, 1)))
{after}
""")
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(("reduce", "codes"), [("", ["TMP603"]), ("fabric.all_reduce(loss)", [])])
def test_fabric_reduces_a_tensor_in_place(program, reduce, codes):
    made = program(f"""
        import lightning as L

        fabric = L.Fabric(devices=2)
        fabric.launch()
        for batch in fabric.setup_dataloaders(DataLoader(torch.ones(8, 1))):
            loss = batch.sum()
            {reduce}
            if loss < 0.1:
                fabric.barrier()
    """)
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize("start", ["init_distributed()", "initialize(model=nn.Linear(1, 1))"])
def test_deepspeed_joins_the_group(program, start):
    program(f"""
        import deepspeed, torch.distributed as dist

        deepspeed.{start}
        if dist.get_rank() == 0:
            dist.barrier()  # expect: TMP601
        """).assert_as_marked()


def test_a_mesh_over_a_group_that_is_there_is_no_further_launch(job):
    made = job('torch.distributed.init_device_mesh("cpu", (2,))')
    assert torchmp_lint.check(made.folder, isolated=True).launches == 1


@pytest.mark.parametrize(
    ("between", "found"), [("", ["TMP610"]), ("accelerator.wait_for_everyone()", [])]
)
def test_accelerate_saves_on_the_first_rank(program, between, found):
    code = f'accelerator.save(network.state_dict(), "a.pt")\n{between}\ntorch.load("a.pt")'
    assert [each.code for each in program(ACCELERATE.format(code)).findings()] == found
