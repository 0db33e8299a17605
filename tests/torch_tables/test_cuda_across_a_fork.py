"""What each statement does to CUDA across a fork. The linter must say what a GPU shows."""

import importlib.util
import re
import subprocess
import sys
import textwrap

import pytest
import torch

HARMLESS = """\
torch.cuda.Event()
torch.cuda.device(0)
torch.cuda.device_count()
torch.cuda.empty_cache()
torch.cuda.get_allocator_backend()
torch.cuda.is_initialized()
torch.cuda.manual_seed(0)
torch.cuda.manual_seed_all(0)
torch.cuda.max_memory_allocated()
torch.cuda.max_memory_reserved()
torch.cuda.memory_allocated()
torch.cuda.memory_reserved()
torch.cuda.memory_stats()
torch.cuda.nvtx.range_push("a")
torch.cuda.seed()
torch.cuda.seed_all()
import accelerate.utils; accelerate.utils.set_seed(0)
import lightning; lightning.Fabric()
import lightning; lightning.Trainer(accelerator="cpu", logger=False)
import lightning; lightning.Trainer(logger=False)
import lightning; lightning.seed_everything(0)
import transformers; transformers.set_seed(0)
list(torch.utils.data.DataLoader([1, 2]))
list(torch.utils.data.DataLoader([1, 2], num_workers=1))
torch.accelerator.current_accelerator()
torch.accelerator.device_count()
torch.accelerator.empty_cache()
torch.autocast("cpu")
torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.is_available()
torch.device("cuda")
torch.jit.script(torch.nn.Linear(1, 1))
torch.manual_seed(0)
torch.nn.Linear(1, 1)(torch.ones(1))
torch.optim.Adam(torch.nn.Linear(1, 1).parameters())
torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1).step()
torch.set_default_device("cuda")
torch.set_default_tensor_type(torch.cuda.FloatTensor)
torch.set_float32_matmul_precision("high")
torch.use_deterministic_algorithms(True)
""".splitlines()
# These keep a forked child from using CUDA, but work in one.
PROBES = """\
torch.cuda.amp.GradScaler()
torch.cuda.amp.autocast()
torch.cuda.get_arch_list()
torch.cuda.is_available()
import accelerate; accelerate.Accelerator()
torch.accelerator.current_accelerator(check_available=True)
torch.accelerator.is_available()
torch.amp.GradScaler("cuda")
torch.autocast("cuda")
""".splitlines()
USES = """\
torch.cuda.CUDAGraph()
torch.cuda.FloatTensor(1)
torch.cuda.Stream()
torch.cuda.current_device()
torch.cuda.current_stream()
torch.cuda.get_device_capability()
torch.cuda.get_device_name(0)
torch.cuda.get_device_properties(0)
torch.cuda.get_rng_state()
torch.cuda.get_rng_state_all()
torch.cuda.initial_seed()
torch.cuda.ipc_collect()
torch.cuda.is_bf16_supported()
torch.cuda.is_current_stream_capturing()
torch.cuda.list_gpu_processes()
torch.cuda.mem_get_info()
torch.cuda.memory_summary()
torch.cuda.reset_peak_memory_stats()
torch.cuda.set_device(0)
torch.cuda.synchronize()
torch.cuda.utilization()
import transformers; transformers.TrainingArguments("out")
list(torch.utils.data.DataLoader([1, 2], num_workers=1, pin_memory=True))
list(torch.utils.data.DataLoader([1, 2], pin_memory=True))
torch.Generator(device="cuda")
torch.accelerator.synchronize()
torch.autocast("cuda", dtype=torch.bfloat16)
torch.empty(1, pin_memory=True)
torch.nn.DataParallel(torch.nn.Linear(1, 1))
torch.ones(1).pin_memory()
torch.optim.Adam(torch.nn.Linear(1, 1).parameters()).step()
""".splitlines()

PROGRAM = """
    import multiprocessing as mp

    import torch

    def work():
        {child}

    if __name__ == "__main__":
        {parent}
        worker = mp.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        raise SystemExit(worker.exitcode)
"""
CASES = [
    *(
        (each, "torch.cuda.synchronize()", each not in HARMLESS)
        for each in HARMLESS + PROBES + USES
    ),
    *(("torch.cuda.init()", each, each in USES) for each in HARMLESS + PROBES + USES),
]


@pytest.mark.parametrize(("parent", "child", "raises"), CASES)
def test_the_linter(codes, parent, child, raises):
    assert ("TMP102" in codes(PROGRAM.format(parent=parent, child=child))) == raises


@pytest.mark.executes
@pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(("parent", "child", "raises"), CASES)
def test_a_gpu(parent, child, raises, tmp_path):
    program = textwrap.dedent(PROGRAM.format(parent=parent, child=child))
    needed = re.findall(r"import (\w+)", program)
    if re.search("list_gpu_processes|utilization", program):
        needed.append("pynvml")
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        pytest.skip(f"needs {missing[0]}")
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert bool(ran.returncode) == raises, ran.stderr
    assert bool(re.search("forked subprocess|initialization error", ran.stderr)) == raises
