"""What counts as using CUDA, before a fork and after it."""

import textwrap

import pytest

FORK = """
    def kind_of(device):
        return str(device).split(":")[0].lower()

    def work(data):
        {child}

    if __name__ == "__main__":
        {parent}
        mp.get_context("fork").Process(target=work, args=(load(),)).start()
"""
STEP = "torch.optim.{}(nn.Linear(1, 1).parameters(), lr=1).step()"


@pytest.mark.parametrize(
    ("child", "uses"),
    [
        ("with torch.device('cuda'): torch.ones(1)", True),
        ("with torch.device('cpu'): torch.ones(1)", False),
        ("with torch.device('cuda'): pass\n        torch.ones(1)", False),
        ("torch.ones(1).pin_memory()", True),
        ("data.pin_memory()", True),
        ("torch.ones(1).type(torch.cuda.FloatTensor)", True),
        ("data.type('torch.cuda.HalfTensor' if data else 'torch.FloatTensor')", True),
        ("torch.ones(1).type(torch.FloatTensor)", False),
        ("torch.set_default_tensor_type(torch.cuda.FloatTensor); torch.ones(1)", True),
        ("torch.set_default_tensor_type('torch.DoubleTensor'); torch.ones(1)", False),
        ("torch.accelerator.set_device_index(0)", True),
        ("torch.ones(1).to(torch.accelerator.current_accelerator().type)", True),
        ("torch.accelerator.device_count()", False),
        ("torch.cuda.memory_allocated()", False),
        ("if kind_of(torch.ones(1).device) == 'cuda': torch.cuda.synchronize()", False),
        ("if kind_of('CUDA:1') == 'cuda': torch.cuda.synchronize()", True),
        (STEP.format("Adam"), True),
        (STEP.format("SGD"), False),
    ],
)
def test_a_use_in_the_child(program, child, uses):
    found = program(FORK.format(parent="torch.cuda.is_available()", child=child)).findings()
    assert [each.code for each in found] == ["TMP102"] * uses


@pytest.mark.parametrize(
    ("parent", "initialises"),
    [
        ("torch.cuda.max_memory_allocated()", False),
        ("torch.cuda.memory.memory_stats()", False),
        ("torch.accelerator.current_accelerator()", False),
        ("torch.accelerator.current_accelerator(check_available=True)", True),
        ("torch.cuda.mem_get_info()", True),
        ("with torch.cuda.device(0): pass", True),
        ("first = torch.cuda.device(0)\n        with first: pass", True),
        ("start = torch.cuda.Event(); start.record()", True),
        ("torch.amp.GradScaler(enabled=False)", False),
        ("torch.amp.GradScaler('cpu')", False),
        ("torch.cuda.amp.autocast(False)", False),
        ("torch.Generator()", False),
        (STEP.format("Adam"), True),
    ],
)
def test_a_call_in_the_parent(program, parent, initialises):
    found = program(FORK.format(parent=parent, child="torch.ones(1).cuda()")).findings()
    assert [each.code for each in found] == ["TMP102"] * initialises


@pytest.mark.parametrize(("name", "found"), [("preprocess", []), ("encoder", ["TMP501"])])
def test_what_prepares_a_models_samples_stays_on_the_cpu(program, name, found):
    made = program(f"""
        import clip

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                _, self.{name} = clip.load("small")

        class Rows(Dataset):
            def __init__(self, prepare):
                self.prepare = prepare

            def __getitem__(self, index):
                return self.prepare(index)

        if __name__ == "__main__":
            list(DataLoader(Rows(Net().cuda().{name}), num_workers=2))
        """)
    assert [each.code for each in made.findings()] == found


def test_a_setting_of_a_loaded_model_is_not_on_its_device(program):
    program("""
        class Rows(Dataset):
            def __init__(self, kind):
                self.kind = kind

            def __getitem__(self, index):
                return self.kind.startswith("a")

        if __name__ == "__main__":
            model = torch.load("model.pt")
            model.to("cuda")
            list(DataLoader(Rows(model.kind), num_workers=2))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("test", "codes"),
    [("== 'cpu'", []), ("!= 'cpu'", ["TMP102", "TMP401"])],
)
def test_what_was_moved_to_a_flags_device_is_where_a_test_of_the_flag_says(program, test, codes):
    made = program(f"""
        import argparse

        def work(model, data):
            model(data)

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--device", default="cuda")
            args = parser.parse_args()
            torch.cuda.is_available()
            model, data = nn.Linear(1, 1).to(args.device), torch.ones(1).to(args.device)
            if args.device {test}:
                mp.Pool(2).apply(work, (model, data))
    """)
    assert sorted({each.code for each in made.findings(select=["TMP102", "TMP401"])}) == codes


@pytest.mark.parametrize(
    ("call", "on_cuda"), [("", True), (".conv1", True), (".infer", False), (".predict", False)]
)
def test_a_loaded_models_own_method_may_give_anything(program, call, on_cuda):
    made = program(f"""
        if __name__ == "__main__":
            model = torch.load("model.pt")
            model.to("cuda")
            model.eval()
            mp.get_context("spawn").Pool(2).apply(print, (model{call}(input()),))
    """)
    assert bool(made.findings(select=["TMP401"])) == on_cuda


FRAMEWORK = """
import accelerate, lightning, transformers

class Moving:
    def __init__(self, owner):
        self.owner = owner

    def __call__(self, rows):
        return torch.tensor(rows).to(self.owner.device)

def load(owner):
    return DataLoader([1], num_workers=2, collate_fn=Moving(owner))

class Module(lightning.LightningModule):
    def train_dataloader(self):
        return load(self)

if __name__ == "__main__":
    {}
"""


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("list(load(accelerate.Accelerator()))", True),
        ("list(load(accelerate.Accelerator(cpu=True)))", False),
        ("list(load(transformers.TrainingArguments()))", True),
        ("list(load(transformers.TrainingArguments(use_cpu=True)))", False),
        ('list(load(lightning.Fabric(accelerator="cuda")))', True),
        ('list(load(lightning.Fabric(accelerator="cpu")))', False),
        ('lightning.Trainer(accelerator="gpu").fit(Module())', True),
        ('lightning.Trainer(accelerator="cpu").fit(Module())', False),
        ("list(load(Module()))", False),
    ],
)
def test_a_frameworks_device_is_cuda_unless_it_is_kept_to_the_cpu(program, code, found):
    codes = [each.code for each in program(FRAMEWORK.format(code)).findings()]
    assert ("TMP501" in codes) == found


SENDING = """
import accelerate, argparse, elsewhere, numpy, torchvision

def work(item):
    return str(item)

if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = torchvision.models.resnet18().to(device)
    own = nn.Linear(2, 2).to(device)
    x = torch.load("x.pt").to(device)
    y, z = net(x).detach(), own(torch.ones(2, device=device)).detach()
{}
    mp.get_context("fork").Pool(2).map(work, sent)
"""
BY_FLAG = """
parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cuda:1")
chosen = torch.device(parser.parse_args().device)
z = torch.ones(2).to(chosen)
"""
TO_CPU = """
def to_cpu(it):
    if isinstance(it, list):
        return [each.cpu() for each in it]
    return it
"""
MOVED_BATCH = (
    "batch = {k: v.cuda() if torch.is_tensor(v) else v for k, v in elsewhere.one().items()}"
)


@pytest.mark.parametrize(
    ("on_cpu", "on_cuda"),
    [
        ("sent = y.cpu() if isinstance(y, torch.Tensor) else y", "sent = y if x else y.cpu()"),
        ("sent = [y.cpu() if hasattr(y, 'cpu') else y]", "sent = [y.cpu() if x else y]"),
        ("sent = [z.cpu() if z.is_cuda else z]", "sent = [z if z.is_cuda else z.cpu()]"),
        (
            "sent = y.cpu() if y.device.type != 'cpu' else y",
            "sent = y.cpu() if y.device.type == 'cpu' else y",
        ),
        (
            "if torch.cuda.is_available():\n    z = z.cpu()\nsent = [z]",
            "if not torch.cuda.is_available():\n    z = z.cpu()\nsent = [z]",
        ),
        (
            BY_FLAG + "sent = [z.cpu() if chosen.type == 'cuda' else z]",
            BY_FLAG + "sent = [z.cpu() if chosen.type == 'mps' else z]",
        ),
        (
            "z = torch.ones(2).to(accelerate.Accelerator().device)\n"
            "sent = [z.cpu() if torch.cuda.is_available() else z]",
            "sent = [torch.ones(2).to(accelerate.Accelerator().device)]",
        ),
        (
            "sent = [own.state_dict()]\nfor k, v in sent[0].items():\n    sent[0][k] = v.cpu()",
            "sent = [own.state_dict()]\nfor k, v in sent[0].items():\n    sent[0][k] = v * 2",
        ),
        (f"{TO_CPU}sent = to_cpu([y])", f"{TO_CPU}sent = to_cpu([1]) + [y]"),
        (
            "sent = [z if isinstance(z, numpy.ndarray) else z.cpu()]",
            "sent = [z.cpu() if isinstance(z, numpy.ndarray) else z]",
        ),
        (
            "sent = [y if type(y).__module__ == numpy.__name__ else y.cpu()]",
            "sent = [y if type(y).__module__ != numpy.__name__ else y.cpu()]",
        ),
        ("sent = [y if y is None else y.cpu()]", "sent = [y.cpu() if y is None else y]"),
        (
            "y = [y, elsewhere.one()][input()]\nsent = [y.cpu() if torch.is_tensor(y) else y]",
            "y = [y, elsewhere.one()][input()]\nsent = [y if torch.is_tensor(y) else 1]",
        ),
        ("sent = [(z.cpu() if z.is_cuda else z, 1)]", "sent = [(z if z.is_cuda else 1, 1)]"),
        (
            "w = z if input() else None\nsent = [w.cpu() if torch.is_tensor(w) else w]",
            "w = z if input() else None\nsent = [1 if torch.is_tensor(w) else z]",
        ),
        ("sent = [y.dim()]", "sent = [y.sum()]"),
        ("sent = [net.num_classes, net.dtype]", "sent = [net.fc(y)]"),
        ("sent = [net.chat('hello')]", "sent = [net.generate('hello')]"),
        (
            "sent = [elsewhere.load().cuda().transcribe('a')['text']]",
            "sent = [elsewhere.load().cuda().encode_image(x)]",
        ),
        ("sent = [elsewhere.one().cuda()['name']]", "sent = [elsewhere.one().cuda()['image']]"),
        (f"{MOVED_BATCH}\nsent = [batch['paths']]", f"{MOVED_BATCH}\nsent = [batch['image']]"),
        ("sent = [elsewhere.decode(row) for row in y]", "sent = [row for row in y]"),
    ],
)
def test_what_is_sent_is_on_cuda_only_if_it_is_a_tensor_that_stays_there(program, on_cpu, on_cuda):
    made = program("")
    seen = []
    for code in (on_cpu, on_cuda):
        (made.folder / "main.py").write_text(
            made.text().partition("\nimport accelerate")[0]
            + SENDING.format(textwrap.indent(code, "    "))
        )
        seen.append("TMP102" in [each.code for each in made.findings()])
    assert seen == [False, True]


@pytest.mark.parametrize(("test", "found"), [("is None", []), ("is not None", ["TMP501"])])
def test_a_worker_knows_that_it_is_one(program, test, found):
    made = program(f"""
        class Rows(Dataset):
            def __getitem__(self, index):
                row = torch.ones(2)
                return row.cuda() if torch.utils.data.get_worker_info() {test} else row

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("name", "found"), [("model", ["TMP401"]), ("decode", [])])
def test_a_callers_model_gives_tensors_where_its_input_is(program, name, found):
    made = program(f"""
        def predict({name}, rows):
            mp.get_context("spawn").Pool(2).apply(print, ({name}(rows.cuda()),))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("accelerator", "found"), [("cuda", ["TMP501"]), ("cpu", [])])
def test_fabric_moves_a_batch_in_a_worker(program, accelerator, found):
    made = program(f"""
        import lightning
        fabric = lightning.Fabric(accelerator="{accelerator}")

        def collate(rows):
            return fabric.to_device((torch.stack(rows), len(rows)))

        if __name__ == "__main__":
            list(DataLoader([torch.ones(1)], num_workers=2, collate_fn=collate))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("pins", "found"), [(True, ["TMP102"]), (False, [])])
def test_a_loader_without_workers_pins_memory_too(program, pins, found):
    made = program(f"""
        def work():
            torch.ones(1).cuda()

        if __name__ == "__main__":
            list(DataLoader([1], pin_memory={pins}))
            mp.Process(target=work).start()
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("method", "found"), [("vec_index", []), ("forward", ["TMP501"])])
def test_a_librarys_object_that_a_model_keeps_need_be_no_layer(program, method, found):
    made = program(f"""
        import elsewhere

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.words = elsewhere.Dictionary.load("words.txt")

        class Rows(Dataset):
            def __init__(self, words):
                self.words = words

            def __getitem__(self, index):
                return self.words.{method}([index])

        if __name__ == "__main__":
            list(DataLoader(Rows(Model().cuda().words), num_workers=2))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("device", "codes"), [("cpu", []), ("cuda", ["TMP501"])])
def test_a_loop_may_move_what_the_entries_of_a_dictionary_hold(program, device, codes):
    made = program(f"""
        class Rows(Dataset):
            def __init__(self, names):
                self.tables = {{name: (torch.ones(2).cuda(), name) for name in names}}
                for key, (table, name) in self.tables.items():
                    self.tables[key] = (table.to("{device}"), name)
            def __getitem__(self, name):
                return self.tables[name][0] * 2

        if __name__ == "__main__":
            list(DataLoader(Rows(input().split()), num_workers=2))
    """)
    assert [each.code for each in made.findings()] == codes
