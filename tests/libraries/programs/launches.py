"""For each row, a function that has the real library call a target in its workers."""

import functools
import os
import pkgutil
import signal
import sys
from pathlib import Path

import witness

BY_CALL = {}


def launches(*calls):
    return lambda function: BY_CALL.update(dict.fromkeys(calls, function)) or function


def real(call):
    return pkgutil.resolve_name(call)


def options(when):
    """The first that a row's `when` offers, as in `strategy="a" or "b"`."""
    name, _, value = when.partition("=")
    return {name: value.split('"')[1]} if '"' in value else {}


@launches("joblib.Parallel")
def parallel(call, when, target, workers):
    real(call)(workers, **options(when))([(target, (), {})])


@launches("tqdm.contrib.concurrent.process_map")
def process_map(call, when, target, workers):
    real(call)(target, [0], max_workers=workers)


@launches("p_tqdm.p_map", "p_tqdm.p_umap")
def p_map(call, when, target, workers):
    real(call)(target, [0], num_cpus=workers)


@launches("multiprocess.Process", "billiard.Process")
def process(call, when, target, workers):
    job = real(call)(target=target)
    job.start()
    job.join()


@launches(
    "multiprocess.Pool",
    "billiard.Pool",
    "pathos.pools.ProcessPool",
    "pathos.multiprocessing.ProcessingPool",
    "pathos.multiprocessing.Pool",
)
def pool(call, when, target, workers):
    real(call)(workers).map(target, [0])


@launches("pebble.ProcessPool")
def pebble(call, when, target, workers):
    with real(call)(workers) as made:
        made.schedule(target).result()


@launches("submitit.AutoExecutor", "submitit.LocalExecutor")
def submitit(call, when, target, workers):
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    here = {"cluster": "local"} if "Auto" in call else {}
    real(call)("jobs", **here).submit(target).result()


@launches("pandarallel.parallel_apply", "pandarallel.parallel_map")
def pandarallel(call, when, target, workers):
    real("pandarallel.pandarallel.initialize")(nb_workers=workers)
    getattr(real("pandas.Series")([1, 2]), call.partition(".")[2])(target)


@launches("datasets.Dataset.map", "datasets.Dataset.filter")
def dataset(call, when, target, workers):
    rows = real("datasets.Dataset").from_dict({"number": [1, 2]})
    real(call)(rows, target, num_proc=workers)


@launches("datasets.Dataset.from_generator")
def generated(call, when, target, workers):
    def rows(shards):
        target()
        yield {"number": 1}

    real(call)(rows, gen_kwargs={"shards": [1, 2]}, num_proc=workers, cache_dir="cache")


@launches("lightning.LightningDataModule.from_datasets")
def data_module(call, when, target, workers):
    rows = real("torch.utils.data.Subset")(Rows(target), [0])
    list(real(call)(val_dataset=rows, num_workers=workers).val_dataloader())


@launches("datasets.load_dataset")
def loaded(call, when, target, workers):
    files = ["a.csv", "b.csv"]
    for each in files:
        Path(each).write_text("number\n1\n")
    options = {"converters": {"number": target}, "cache_dir": "cache"}
    real(call)("csv", data_files=files, num_proc=workers, **options)


class Rows:
    def __init__(self, target):
        self.target = target

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.target()
        return {"input": [0.0]}


@launches("transformers.Trainer", "transformers.Seq2SeqTrainer")
def trainer(call, when, target, workers):
    settings = real("transformers.Seq2SeqTrainingArguments")(dataloader_num_workers=workers)
    model = real("torch.nn.Linear")(1, 1)
    list(real(call)(model, settings, train_dataset=Rows(target)).get_train_dataloader())


@launches("torchdata.stateful_dataloader.StatefulDataLoader", "monai.data.DataLoader")
def loader(call, when, target, workers):
    list(real(call)(Rows(target), num_workers=workers))


@launches("webdataset.WebLoader")
def web_loader(call, when, target, workers):
    pipeline = real("webdataset.DataPipeline")(functools.partial(range, 1))
    stages = pipeline.compose(real("webdataset.map")(target))
    list(real(call)(stages, None, num_workers=workers).with_epoch(1))


@launches("accelerate.notebook_launcher", "accelerate.debug_launcher")
def accelerate(call, when, target, workers):
    target.__qualname__ = "witness"  # torch's elastic agent logs it.
    real(call)(target, num_processes=workers)


@launches("lightning.Fabric")
def fabric(call, when, target, workers):
    real(call)(accelerator="cpu", devices=workers, **options(when)).launch(target)


@launches("lightning.Trainer")
def lightning(call, when, target, workers):
    from hooked import Hooked

    made = real(call)(accelerator="cpu", devices=workers, barebones=True, **options(when))
    made.validate(Hooked(target), real("torch.utils.data.DataLoader")([0, 1]))


def environment(target, package="gymnasium"):
    class Still(real(f"{package}.Env")):
        observation_space = action_space = real(f"{package}.spaces.Discrete")(2)

    target()
    return Still()


@launches(
    "gymnasium.vector.AsyncVectorEnv",
    "gym.vector.AsyncVectorEnv",
    "stable_baselines3.common.vec_env.SubprocVecEnv",
    "tianshou.env.SubprocVectorEnv",
    "tianshou.env.ShmemVectorEnv",
)
def vector(call, when, target, workers):
    package = "gym" if call.startswith("gym.") else "gymnasium"
    real(call)([functools.partial(environment, target, package)] * workers).close()


@launches("gymnasium.make_vec")
def make_vec(call, when, target, workers):
    real("gymnasium.register")("Still-v0", functools.partial(environment, target))
    real(call)("Still-v0", workers, **options(when)).close()


@launches("stable_baselines3.common.env_util.make_vec_env")
def make_vec_env(call, when, target, workers):
    cls = real("stable_baselines3.common.vec_env.SubprocVecEnv")
    real(call)(functools.partial(environment, target), workers, vec_env_cls=cls).close()


def see_and_stop(*args, **kwargs):
    witness.Witness()()
    os.kill(int(os.environ["PROBE"]), signal.SIGTERM)


@launches("gunicorn.wsgi_app")
def gunicorn_from_file(call, when, target, workers):
    Path("gunicorn.conf.py").write_text(
        f"import launches\nwsgi_app = 'launches:see_and_stop'\nworkers = {workers}\n"
        "bind = 'unix:web.sock'\ncontrol_socket_disable = True\n"
        "post_worker_init = lambda worker: worker.wsgi()\n"
    )
    del sys.argv[1:]
    real("gunicorn.app.wsgiapp.run")()


@launches("gunicorn.app.base.BaseApplication")
def gunicorn_application(call, when, target, workers):
    class Server(real(call)):
        def load_config(self):
            self.cfg.set("bind", "unix:web.sock")
            self.cfg.set("control_socket_disable", True)
            self.cfg.set("workers", workers)

        def load(self):
            see_and_stop()
            return print

    Server().run()


async def asgi(scope, receive, send):
    see_and_stop()


@launches("uvicorn.run")
def uvicorn(call, when, target, workers):
    # The supervisor would take a worker that starts slowly for dead.
    real(call)("launches:asgi", uds="web.sock", workers=workers, timeout_worker_healthcheck=300)


@launches("celery.Celery")
def celery(call, when, target, workers):
    app = real(call)(broker="memory://")
    app.conf.worker_concurrency = workers
    task = app.task(see_and_stop)
    real("celery.signals.worker_ready").connect(lambda **_: task.delay(), weak=False)
    app.worker_main(["worker"])
