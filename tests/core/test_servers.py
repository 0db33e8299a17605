"""gunicorn, uvicorn and Celery, from their calls and their configuration files."""

import pytest

import torchmp_lint

MODEL = """
import torch

net = torch.nn.Conv2d(3, 8, 3)
net(torch.ones(1, 3, 8, 8))

def score():
    return net(torch.ones(1, 3, 8, 8)).sum().item()
"""
FLASK = """
from flask import Blueprint, Flask
from model import score

pages = Blueprint("pages", __name__)
pages.route("/")(score)
app = Flask(__name__)
app.register_blueprint(pages)

def create():
    return app
"""
FASTAPI = """
from fastapi import FastAPI
from model import score

app = FastAPI()

@app.get("/")
{kind} index():
    return score()
"""
ONE_THREAD = "def post_fork(server, worker):\n    import torch\n    torch.set_num_threads(1)\n"
COUNT = """
import torch
from torch.utils.data import DataLoader

def count():
    return len(list(DataLoader(torch.ones(4), num_workers=1)))
"""


def codes(made):
    return [finding.code for finding in made.findings()]


@pytest.mark.parametrize(
    ("config", "found"),
    [
        ('wsgi_app = "web:app"\npreload_app = True', ["TMP104"]),
        ('wsgi_app = "web:create()"\npreload_app = True', ["TMP104"]),
        ("preload_app = True", ["TMP104"]),
        ('import model\nwsgi_app = "web:app"', ["TMP104"]),
        ('wsgi_app = "web:app"', []),
        ('wsgi_app = "elsewhere:app"\npreload_app = True', []),
        ("preload_app = True\nthreads = 4", []),
        ('preload_app = True\nraw_env = ["OMP_NUM_THREADS=1"]', []),
        (f"preload_app = True\n{ONE_THREAD}", []),
    ],
)
def test_gunicorn_forks_what_its_master_has_loaded(program, config, found):
    assert codes(program(config, raw=True, web=FLASK, model=MODEL)) == found


def test_gunicorn_takes_the_application_of_a_bare_module(program):
    config, web = 'wsgi_app = "web"\npreload_app = True', f"{FLASK}application = app"
    assert codes(program(config, raw=True, web=web, model=MODEL)) == ["TMP104"]


def test_gunicorn_is_not_given_one_of_two_apps(program):
    assert codes(program("preload_app = True", raw=True, web=FLASK, admin=FLASK, model=MODEL)) == []


def test_a_change_to_the_app_alone_is_checked_under_gunicorn(program):
    made = program('wsgi_app = "web:app"\npreload_app = True', raw=True, web=FLASK, model=MODEL)
    [finding] = torchmp_lint.check(made.folder / "model.py")
    assert finding.code == "TMP104" and "preload_app = False" in finding.help


@pytest.mark.parametrize(("kind", "found"), [("async def", ["TMP104"]), ("def", [])])
def test_fastapi_runs_a_plain_handler_in_a_thread(program, kind, found):
    config = 'preload_app = True\nworker_class = "uvicorn.workers.UvicornWorker"'
    assert codes(program(config, raw=True, web=FASTAPI.format(kind=kind), model=MODEL)) == found


@pytest.mark.parametrize(("preload", "found"), [(True, ["TMP503"]), (False, [])])
def test_workers_that_import_torch_themselves_draw_apart(program, preload, found):
    config = f'wsgi_app = "web:app"\nworkers = 2\npreload_app = {preload}'
    web = "import torch\n\ndef app(environ, start):\n    return torch.rand(1)\n"
    assert codes(program(config, raw=True, web=web)) == found


@pytest.mark.parametrize(("more", "found"), [("", ["TMP104"]), ('"post_fork": post_fork', [])])
def test_a_gunicorn_application_forks_what_its_script_has_loaded(program, more, found):
    text = f"""
import gunicorn.app.base
from web import app

class Server(gunicorn.app.base.BaseApplication):
    def __init__(self, app, options):
        self.app, self.options = app, options
        super().__init__()

    def load(self):
        return self.app

{ONE_THREAD}
Server(app, {{"workers": 2, {more}}}).run()
"""
    assert codes(program(text, web=FLASK, model=MODEL)) == found


@pytest.mark.parametrize(
    ("options", "lifespan", "found"),
    [
        ("workers=2", "None", ["TMP203"]),
        ("reload=True", "None", ["TMP203"]),
        ("workers=2", "lifespan", []),
        ("workers=1", "None", []),
    ],
)
def test_uvicorn_spawns_for_several_workers(program, options, lifespan, found):
    text = f"""
import contextlib, fastapi, uvicorn

def load():
    global net
    net = nn.Linear(2, 2)

@contextlib.asynccontextmanager
async def lifespan(app):
    load()
    yield

app = fastapi.FastAPI(lifespan={lifespan})

@app.post("/")
def index():
    return str(net)

if __name__ == "__main__":
    load()
    uvicorn.run("main:app", {options})
"""
    assert codes(program(text)) == found


@pytest.mark.parametrize(
    ("setting", "found"),
    [
        ("", ["TMP207"]),
        ('app.config_from_object("prefork")', ["TMP207"]),
        ('app.config_from_object("solo")', []),
        ('app.config_from_object("missing")', []),
        ('app.conf.worker_pool = "threads"', []),
        ('app.conf.update(worker_pool="solo")', []),
        ("# celery -A shop worker --pool=solo", []),
        ('def main(): app.worker_main(["worker", "--pool=solo"])', []),
        ('def main(): app.start(argv=["worker", "-P", "threads"])', []),
        ('def main(): app.worker_main(["worker", "-c", "2"])', ["TMP207"]),
        ("# celery -A shop multi start first --pool=solo", []),
    ],
)
@pytest.mark.parametrize(
    "decorated", ["from .celery import app\n@app.task(bind=True)", "@celery.shared_task"]
)
def test_celery_runs_tasks_in_daemons_unless_it_has_another_pool(
    program, decorated, setting, found
):
    made = program(
        COUNT,
        raw=True,
        shop_dir___init__="",
        shop_dir_celery=f'from celery import Celery\napp = Celery("shop")\n{setting}\n',
        shop_dir_tasks=f"import celery\nfrom main import count\n{decorated}\ndef job(): count()\n",
        prefork="worker_concurrency = 2",
        solo='worker_pool = "solo"',
    )
    assert codes(made) == found


@pytest.mark.parametrize(
    ("signal", "found"), [("worker_init", ["TMP104"]), ("worker_process_init", [])]
)
def test_celery_sends_one_signal_before_the_fork_and_one_after(program, signal, found):
    text = f"""
from celery import Celery, signals

app = Celery()
net = nn.Conv2d(3, 8, 3)

@signals.{signal}.connect
def warm_up(**_):
    net(torch.ones(1, 3, 8, 8))

@app.task
def score():
    net(torch.ones(1, 3, 8, 8))
"""
    assert codes(program(text)) == found


@pytest.mark.parametrize(("names", "found"), [('"main"', []), ('"other"', ["TMP203"])])
def test_a_guard_may_let_in_the_name_by_which_uvicorn_imports_the_script(program, names, found):
    made = program(f"""
        import fastapi, uvicorn

        app = fastapi.FastAPI()

        @app.get("/")
        def index():
            return LIMIT

        if __name__ in ["__main__", {names}]:
            LIMIT = 3
            if __name__ == "__main__":
                uvicorn.run("main:app", reload=True)
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize("annotation", ["Annotated[object, Depends(provide)]", "Model"])
def test_a_handler_gets_the_dependency_of_its_annotation(program, annotation):
    made = program(f"""
        from typing import Annotated
        from fastapi import Depends, FastAPI

        app, network = FastAPI(), torch.load("model.pt")
        network(torch.ones(1))

        def provide():
            return network

        Model = Annotated[object, Depends(provide)]

        @app.get("/")
        async def predict(given: {annotation}):
            return given(torch.ones(1))
    """)
    (made.folder / "Procfile").write_text("web: gunicorn --preload -w 2 main:app\n")
    assert [each.code for each in made.findings()] == ["TMP104"]


SERVING = """
from typing import Annotated
from fastapi import BackgroundTasks, Depends, FastAPI

app = FastAPI()

def use(*_):
    torch.ones(1).cuda()

use()
"""


@pytest.mark.parametrize(
    "route",
    [
        "@app.middleware('http')\nasync def time_it(request, call_next): use()",
        "class Timer:\n    async def dispatch(self, request, following): use()\n"
        "app.add_middleware(Timer)",
        "@app.get('/')\ndef page(tasks: BackgroundTasks): tasks.add_task(use, 1)",
        "@app.get('/')\ndef page(given: Annotated[int, Depends(page)]): use()",
    ],
    ids=["middleware", "middleware-class", "background", "own-name"],
)
def test_what_else_fastapi_runs_in_a_worker(program, route):
    made = program(SERVING + route)
    (made.folder / "Procfile").write_text("web: gunicorn --preload -w 2 main:app\n")
    [finding] = made.findings()
    assert finding.code == "TMP102" and "set_num_threads" not in finding.help


@pytest.mark.parametrize(("device", "found"), [("cuda", ["TMP102"]), ("cpu", [])])
def test_djangos_settings_have_their_values(program, device, found):
    made = program(
        """
        import os
        from django.core.wsgi import get_wsgi_application
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chosen")
        application = get_wsgi_application()
        torch.ones(1).cuda()
        """,
        chosen=f"ROOT_URLCONF, DEVICE = 'urls', {device!r}",
        urls="""
        import torch
        from django.conf import settings
        from django.urls import path
        urlpatterns = [path("", lambda request: torch.ones(1).to(settings.DEVICE))]
        """,
    )
    (made.folder / "Procfile").write_text("web: gunicorn --preload -w 2 main:application\n")
    assert [each.code for each in made.findings()] == found


def test_celery_may_take_its_settings_from_flasks_mapping(program):
    made = program("""
        import celery, flask

        site, app = flask.Flask(__name__), celery.Celery()
        site.config.from_mapping(CELERY=dict(broker_url="memory://"))
        app.config_from_object(site.config["CELERY"])
        torch.ones(1).cuda()

        @app.task
        def work():
            torch.ones(1).cuda()
    """)
    (made.folder / "Procfile").write_text("worker: celery -A main worker\n")
    assert [each.code for each in made.findings()] == ["TMP102"]


@pytest.mark.parametrize(
    ("app", "found"),
    [
        ("FastAPI()", ["TMP503"]),
        ("FastAPI(dependencies=[Depends(reseed)])", []),
        ("FastAPI()\napp.router.add_event_handler('startup', reseed)", []),
    ],
)
def test_more_ways_in_which_fastapi_calls_a_function(program, app, found):
    web = "import torch\nfrom fastapi import Depends, FastAPI\ndef reseed(): torch.seed()\n"
    web += f"app = {app}\n@app.get('/')\ndef index(): return torch.rand(1)\n"
    config = 'wsgi_app = "web:app"\nworkers = 2\npreload_app = True'
    assert codes(program(config, raw=True, web=web)) == found


@pytest.mark.parametrize(("hook", "found"), [("before_start", []), ("unused", ["TMP503"])])
def test_celery_calls_a_tasks_hook_first(program, hook, found):
    made = program(f"""
        import celery

        class Seeded(celery.Task):
            def {hook}(self, *given):
                torch.seed()

        app = celery.Celery()

        @app.task(base=Seeded)
        def draw():
            return torch.rand(1)
    """)
    (made.folder / "Procfile").write_text("worker: celery -A main worker -c 2\n")
    assert codes(made) == found


STREAMING = """
import fastapi, flask
from model import score

app = {app}

{kind} tokens():
    yield score()

@app.get("/")
async def index():
    return {response}
"""


@pytest.mark.parametrize(
    ("app", "kind", "response", "found"),
    [
        ("flask.Flask('a')", "def", "flask.Response(flask.stream_with_context(tokens()))", True),
        ("flask.Flask('a')", "def", "tokens(), 200", True),
        ("fastapi.FastAPI()", "async def", "fastapi.responses.StreamingResponse(tokens())", True),
        ("fastapi.FastAPI()", "def", "fastapi.responses.StreamingResponse(tokens())", False),
    ],
)
def test_a_worker_goes_through_a_streamed_response(program, app, kind, response, found):
    web = STREAMING.format(app=app, kind=kind, response=response)
    made = program("", raw=True, web=web, model=MODEL)
    (made.folder / "Procfile").write_text("web: gunicorn --preload web:app")
    assert codes(made) == ["TMP104"] * found


def test_a_request_has_the_state_that_the_lifespan_yields(program):
    program("""
        from concurrent.futures import ProcessPoolExecutor
        from fastapi import FastAPI

        async def lifespan(app):
            yield {"pool": ProcessPoolExecutor()}

        app = FastAPI(lifespan=lifespan)

        @app.get("/")
        async def index(request):
            request.state.pool.submit(lambda: 1)  # expect: TMP202
        """).assert_as_marked()
