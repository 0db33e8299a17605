"""Servers that a deployment file starts, and the frameworks whose handlers they call."""

import pytest

import torchmp_lint

MODEL = """
import torch

net = torch.nn.Conv2d(3, 8, 3)
net(torch.ones(1, 3, 8, 8))

def score(net=net):
    return net(torch.ones(1, 3, 8, 8)).sum().item()
"""
FLASK = """
from flask import Flask
from model import score

app = Flask(__name__)
app.route("/")(score)

def create(name):
    return app
"""
TASKS = """
from celery import Celery
from model import score

app = Celery()
app.task(score)

@app.task
def job():
    return score()
"""
PRELOAD = {"Procfile": "web: gunicorn web:app --preload"}


@pytest.fixture
def findings(tmp_path):
    def check(files, model=MODEL):
        (tmp_path / ".git").mkdir()
        for name, text in {"model.py": model, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return torchmp_lint.check(tmp_path, isolated=True).findings

    return check


def codes(findings):
    return [each.code for each in findings]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Procfile", "web: gunicorn {} -w 2 web:app"),
        ("Dockerfile", 'RUN pip install gunicorn\nCMD ["gunicorn", "{}", \\\n  "web:app"]'),
        ("docker/api.Dockerfile", "\ufeffCMD exec gunicorn \\\r\n -b :$PORT {} web:app\r\n"),
        ("Dockerfile", 'ENV GUNICORN_CMD_ARGS="{} -w2"\nCMD gunicorn web:app'),
        ("bin/start.sh", "# gunicorn --preload web:app\npython -m gunicorn {} 'web:create(\"a\")'"),
        ("start.sh", "gunicorn web:app {} && echo --preload"),
        ("api.service", "[Service]\nExecStart=/srv/venv/bin/gunicorn {} web:app"),
        ("compose.yml", "a:\n  command: >\n    gunicorn web:app\n    {}\nb:\n  command: --preload"),
        ("compose.yml", "a:\n  command:\n  - gunicorn\n  - {}\n  - web:app\n  ports: []"),
        ("k8s/pod.yaml", '- command: ["gunicorn"]\n  args: ["web:app", "{}"]'),
        ("Dockerfile", 'ENTRYPOINT ["gunicorn", "-w", "2"]\nCMD ["{}", "web:app"]'),
        ("start.sh", 'export APP=${{APP:-web:app}}\nMORE="-w 2 {}"\ngunicorn $MORE "$APP"'),
        ("Makefile", "APP ?= web:app\nserve:\n\tgunicorn {} $(APP)"),
        ("Makefile", "MORE = {} # not --preload\nserve:\n\tgunicorn $(MORE) web:app"),
        ("start.sh", "APP=$1\nMORE=\ngunicorn ${{MORE:-{}}} ${{APP:-web:app}}"),
        ("Dockerfile", 'ENTRYPOINT ["gunicorn", "{}", "web:app"]\nFROM b\nCMD ["--preload"]'),
        ("README.md", "Serve it with `gunicorn {} web:app`, or add --preload."),
    ],
)
@pytest.mark.parametrize(("option", "found"), [("--preload", ["TMP104"]), ("--reload", [])])
def test_a_command_line_may_ask_for_preloading(findings, name, text, option, found):
    assert codes(findings({"web.py": FLASK, name: text.format(option)})) == found


def test_the_finding_is_at_the_app_and_its_trace_names_the_command(findings):
    [finding] = findings({"web.py": FLASK, "deploy/run.sh": "set -e\ngunicorn --preload web:app"})
    assert (finding.location.path.name, finding.location.start.row) == ("web.py", 5)
    assert "deploy/run.sh:2" in finding.trace[1].note and "--preload" in finding.help


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"run.sh": "gunicorn -c /srv/etc/g.py web:app", "etc/g.py": "preload_app = True"}, True),
        ({"run.sh": "gunicorn web:app", "gunicorn.conf.py": "preload_app = True"}, True),
        ({"run.sh": "gunicorn --threads 8 web:app", "gunicorn.conf.py": "preload_app = 1"}, False),
        ({"run.sh": "gunicorn --preload --threads ${N:-1} web:app"}, True),
        ({"run.sh": "gunicorn --preload --threads $N web:app"}, False),
        ({"run.sh": "gunicorn --preload -e OMP_NUM_THREADS=1 web:app"}, False),
        ({"run.sh": "gunicorn web:app", "README.md": "gunicorn --preload web:app"}, False),
        ({"other/run.sh": "gunicorn --preload web:app", "other/web.py": "app = print"}, False),
    ],
)
def test_the_command_line_and_the_configuration_file_add_up(findings, files, found):
    assert codes(findings({"web.py": FLASK, **files})) == ["TMP104"] * found


@pytest.mark.parametrize(
    ("commands", "found"),
    [
        (["celery -A tasks worker"], ["TMP104"]),
        (["celery -A tasks worker -P prefork", "celery -A tasks beat -P solo"], ["TMP104"]),
        (["celery -A tasks.app worker --pool=solo"], []),
        (["celery worker --app tasks --pool threads"], []),
        (["celery -A tasks worker -P $POOL"], []),
        (["celery -A tasks worker", "celery -A tasks worker -Q gpu -P solo"], []),
    ],
)
def test_the_command_line_chooses_the_pool_of_celery(findings, commands, found):
    compose = "".join(f"w{n}:\n  command: {each}\n" for n, each in enumerate(commands))
    assert codes(findings({"tasks.py": TASKS, "docker-compose.yml": compose})) == found


@pytest.mark.parametrize(("count", "found"), [("1", []), ("2", ["TMP503"])])
def test_a_script_may_hold_the_command(findings, count, found):
    model = "import torch\n\ndef score():\n    return torch.rand(1)\n"
    start = f'Popen([python, "-m", "celery", "-A", "tasks", "worker", "-c", "{count}"])'
    assert codes(findings({"tasks.py": TASKS, "start.py": start}, model)) == found


@pytest.mark.parametrize(("early", "found"), [("self.load()", ["TMP102"]), ("pass", [])])
@pytest.mark.parametrize(
    "task",
    [
        "@app.task(base=Base, bind=True)\ndef job(self, x):\n    return self.net(x.cuda())",
        "class Job(Base):\n    def run(self, x):\n        x.cuda()\napp.register_task(Job())",
        "def work(x):\n    x.cuda()\njob = app.task(base=Base)(work)",
    ],
)
def test_a_task_class_is_made_before_the_fork(findings, task, early, found):
    text = f"""
import celery, torch

app = celery.Celery()

class Base(celery.Task):
    net = None

    def __init__(self):
        {early}

    def load(self):
        self.net = torch.nn.Linear(2, 2).cuda()

    def __call__(self, *args):
        if self.net is None:
            self.load()
        return super().__call__(*args)

{task}
"""
    assert codes(findings({"tasks.py": text})) == found


@pytest.mark.parametrize(
    "web",
    [
        "app = flask.Flask('')\napp.config['net'] = net\n"
        "app.get('/')(lambda: score(flask.current_app.config['net']))",
        "class View(flask.views.MethodView):\n    def post(self): score(net)\n"
        "app = flask.Flask('')\napp.add_url_rule('/', view_func=View.as_view('v'))",
        "class View(flask_restful.Resource):\n    def get(self): score(net)\n"
        "app = flask.Flask('')\nflask_restful.Api(app).add_resource(View, '/')",
        "app = fastapi.FastAPI()\napp.state.net = net\n"
        "@app.get('/')\nasync def index(request): score(request.app.state.net)",
        "app = fastapi.FastAPI()\n"
        "@app.get('/')\nasync def index(given=fastapi.Depends(lambda: net)): score(given)",
        "app = fastapi.FastAPI()\napp.add_event_handler('startup', lambda: score(net))",
        "async def index(request): score(net)\n"
        "app = starlette.applications.Starlette(routes=[starlette.routing.Route('/', index)])",
        "def app(environ, start_response): score(net)",
    ],
)
def test_a_worker_reaches_the_model_by_each_frameworks_means(findings, web):
    imports = "import fastapi, flask, flask_restful, starlette\nfrom model import net, score\n"
    assert codes(findings({"web.py": imports + web, **PRELOAD})) == ["TMP104"]


@pytest.mark.parametrize(("apps", "found"), [("import model", ["TMP104"]), ("", [])])
def test_django_imports_its_apps_before_the_fork_and_its_views_after(findings, apps, found):
    files = {
        "Procfile": "web: gunicorn site_.wsgi --preload",
        "site_/__init__.py": "",
        "site_/wsgi.py": "import os\nfrom django.core.wsgi import get_wsgi_application\n"
        "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site_.settings')\n"
        "application = get_wsgi_application()",
        "site_/settings.py": "INSTALLED_APPS = ['django.contrib.auth', 'api.apps.Api']\n"
        "ROOT_URLCONF = 'site_.urls'",
        "site_/urls.py": "from django.urls import include, path\n"
        "urlpatterns = [path('api/', include('api.urls'))]",
        "api/__init__.py": "",
        "api/apps.py": apps,
        "api/urls.py": "from django.urls import path\nfrom django.views import View\n"
        "from model import score\nclass Score(View):\n    def post(self, request): score()\n"
        "urlpatterns = [path('', Score.as_view())]",
    }
    assert codes(findings(files)) == found


@pytest.mark.parametrize(("options", "found"), [("--workers 2", []), ("", ["TMP104"])])
def test_a_pool_in_a_spawned_worker_of_uvicorn_spawns_too(findings, options, found):
    web = """
import fastapi, multiprocessing
from model import score

app = fastapi.FastAPI()

@app.get("/")
async def index():
    return multiprocessing.Pool(2).apply(score)
"""
    assert codes(findings({"web.py": web, "run.sh": f"uvicorn web:app {options}"})) == found


@pytest.mark.parametrize(
    ("app", "found"), [('"$APP_MODULE"', ["TMP104"]), ("${APP}:app", ["TMP104"]), ("$OTHER", [])]
)
def test_an_app_that_a_variable_names_is_the_only_one(findings, app, found):
    assert codes(findings({"web.py": FLASK, "start.sh": f"gunicorn --preload {app}"})) == found


@pytest.mark.parametrize(
    ("name", "text", "launches", "listed"),
    [
        ("Dockerfile", 'CMD ["fastapi", "run", "web.py", "--workers", "4"]', 1, 0),
        ("start.sh", "fastapi dev", 1, 0),
        ("start.sh", "fastapi run web.py", 0, 0),
        ("uwsgi.ini", "[uwsgi]\nmodule = web:app\nprocesses = 4", 1, 1),
        ("start.sh", "hypercorn web:app --workers 4", 1, 1),
    ],
)
def test_other_servers_are_followed_or_listed(findings, tmp_path, name, text, launches, listed):
    api = FLASK.replace("flask", "fastapi").replace("Flask", "FastAPI")
    assert not findings({"web.py": api, name: text})
    report = torchmp_lint.check(tmp_path, isolated=True)
    assert (report.launches, len(report.unfollowed)) == (launches, listed)
