"""The ranks and the hidden collectives of accelerate, Lightning and Fabric."""

import textwrap

import pytest

ACCELERATE = """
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
                "print(self.mean.compute())  # expect: TMP601",
            ]
        ),
        "self.show(self.mean.compute())",
        "if loss > 1:  # expect: TMP603\n    self.log('a', loss, sync_dist=True)",
        "if index == 0:\n    self.log('a', loss, sync_dist=True)",
    ],
)
def test_lightning(program, body):
    program(filled(LIGHTNING, body, 2, devices=2)).assert_as_marked()


def test_lightning_on_one_device_has_no_ranks(program):
    body = on_main("self.global_rank == 0", "self.log('a', loss, sync_dist=True)")
    program(filled(LIGHTNING, body, 2, devices=1)).assert_as_marked()


@pytest.mark.parametrize(("hook", "mark"), [("prepare_data", "# expect: TMP611"), ("setup", "")])
def test_what_prepare_data_sets_is_on_one_rank(program, hook, mark):
    program(
        f"""
        import lightning as L

        class Table(L.LightningDataModule):
            def {hook}(self, stage=None):
                self.rows = torch.ones(8, 1)

            def train_dataloader(self):
                return DataLoader(self.rows)  {mark}

        L.Trainer(devices=2, strategy="ddp").fit(L.LightningModule(), datamodule=Table())
        """
    ).assert_as_marked()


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
        ("", "self.all_gather(batch)", "# expect: TMP603"),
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
