"""Downloads, from a mock hub on this machine that hands large files to a second server."""

import hashlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import GINC, execute, run
from tiny_models import save_model

COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        is_store = self.server is hub.store
        hub.requests.append((is_store, self.command, self.path, self.headers["Authorization"]))
        status, headers, body = hub.answer(is_store, self.command, self.path.split("/")[-1])
        if is_store and status == 200 and hub.share_sent:
            start = int((self.headers["Range"] or "bytes=0-")[len("bytes=") : -1])
            whole, body = len(body), body[start:]
            headers |= {"Content-Length": len(body), "Retry-After": 0}
            if start:
                status, headers["Content-Range"] = 206, f"bytes {start}-{whole - 1}/{whole}"
            body = body[: max(int(hub.share_sent * len(body)), 100)]
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Hub:
    def __init__(self, folder, home):
        self.folder, self.requests, self.faults = folder, [], {}
        self.share_sent, self.uses_md5 = None, False  # every transfer breaks off after that share
        self.front, self.store = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in "ab")
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.cache = home / "hub"
        self.env = {"HF_ENDPOINT": self.url(self.front), "HF_HOME": str(home), "HF_TOKEN": "secret"}
        self.env |= {"HF_HUB_CACHE": str(self.cache), "HF_HUB_OFFLINE": "0", "no_proxy": "*"}

    def url(self, server):
        return f"http://127.0.0.1:{server.server_port}"

    def answer(self, is_store, method, name):
        if self.faults.get((method, name)):
            return self.faults[method, name].pop(0)
        headers = {"X-Repo-Commit": COMMIT}
        if not (self.folder / name).exists():
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        body = (self.folder / name).read_bytes()
        if is_store:
            return 200, {"ETag": '"not the hash"'}, body
        if name.endswith(".safetensors"):
            headers |= {"X-Linked-Etag": f'"{hashlib.sha256(body).hexdigest()}"'}
            headers |= {"X-Linked-Size": len(body), "Location": f"{self.url(self.store)}/{name}"}
            return 302, headers, b""
        if self.uses_md5:
            return 200, headers | {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}, body
        git_hash = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        return 200, headers | {"ETag": f'W/"{git_hash}"'}, body

    def downloads(self):
        return [path for is_store, method, path, _ in self.requests if is_store and method == "GET"]

    def close(self):
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()


@pytest.fixture
def hub(experiment):
    save_model("bert", experiment.folder / "served", num_labels=3)
    experiment.use_pretrained("owner/tiny")
    hub = Hub(experiment.folder / "served", experiment.folder / "home")
    yield hub
    hub.close()


def test_a_download_is_pinned_cached_and_keeps_the_token_home(experiment, hub):
    assert f"revision = '{COMMIT}'" in experiment.ginc("--emit=operative", env=hub.env)
    assert {(is_store, token) for is_store, _, _, token in hub.requests} == {
        (False, "Bearer secret"),
        (True, None),
    }
    experiment.compile(hub.env)
    run("./train", cwd=experiment.folder, env=hub.env)
    assert len(hub.downloads()) == 1
    assert b"libcurl" not in (experiment.folder / "train").read_bytes()

    hub.requests.clear()
    run(GINC, "run/config.gin", "-o", "pinned", cwd=experiment.folder, env=hub.env)
    experiment.ginc("-o", "offline", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert hub.requests == []
    hub.close()
    assert "using the cached 'owner/tiny'" in experiment.ginc("-o", "unplugged", env=hub.env)
    for other in ("pinned", "offline", "unplugged"):
        run("cmp", "train", other, cwd=experiment.folder)


def test_the_cache_is_shared_with_huggingface_hub_and_other_processes(experiment, hub):
    script = "import huggingface_hub as h; h.hf_hub_download('owner/tiny', 'model.safetensors')"
    experiment.ginc("--emit=config")
    commands = [[GINC, "model.gin", "--check"]] * 4 + [[sys.executable, "-c", script]]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda c: execute(*c, cwd=experiment.folder, env=hub.env), commands))
    assert len(hub.downloads()) == 1
    script = "import huggingface_hub as h; c = h.scan_cache_dir(); print(len(c.repos), c.warnings)"
    assert run(sys.executable, "-c", script, env=hub.env) == "1 []\n"


def test_passing_faults_are_retried(experiment, hub):
    now = {"Retry-After": 0}
    hub.faults["HEAD", "config.json"] = [(429, now, b""), (503, now, b"")]
    hub.faults["GET", "model.safetensors"] = [
        (200, now | {"Content-Length": 999}, b"cut"),
        (200, now, b"wrong"),
    ]
    said = experiment.compile(hub.env)
    assert said.count("trying again") == 4 and "wrong hash" in said and "429" in said


@pytest.mark.parametrize(
    ("request_", "status", "code", "message"),
    [
        (("HEAD", "config.json"), 401, "GatedRepo", "is gated: accept its terms"),
        (("HEAD", "config.json"), 404, "RepoNotFound", "neither a folder here nor a model"),
        (("HEAD", "config.json"), 404, "RevisionNotFound", "has no revision 'main'"),
        (("HEAD", "config.json"), 429, "", "429 (too many requests)"),
        (("GET", "model.safetensors"), 200, "", "has the wrong hash"),
    ],
)
def test_lasting_faults_leave_a_message_and_no_file(
    experiment, hub, request_, status, code, message
):
    hub.faults[request_] = [(status, {"Retry-After": 0, "X-Error-Code": code}, b"junk")] * 9
    assert message in experiment.ginc(env=hub.env, status=1)
    assert not subprocess.run(["grep", "-rl", "junk", hub.cache], capture_output=True).stdout


def test_what_is_not_cached_cannot_be_had_offline(experiment, hub):
    assert "is not in the cache" in experiment.ginc(env=hub.env | {"HF_HUB_OFFLINE": "1"}, status=1)
    (hub.folder / "model.safetensors").rename(hub.folder / "pytorch_model.bin")
    assert "only as a pickle" in experiment.ginc(env=hub.env, status=1)


def test_only_the_hub_s_own_word_marks_a_file_as_absent(experiment, hub):
    (hub.folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    hub.faults["HEAD", "tokenizer_config.json"] = [(404, {}, b"")]
    experiment.ginc("--check", env=hub.env)
    absent = {path.name for path in hub.cache.glob("*/.no_exist/*/*")}
    assert "tokenizer.json" in absent and "tokenizer_config.json" not in absent
    experiment.compile(hub.env)
    assert run("./train", "tokenize", stdin="W1", cwd=experiment.folder) == "[2, 1, 3]\n"


def test_a_rate_limit_is_waited_out(experiment, hub):
    hub.faults["HEAD", "config.json"] = [(429, {"RateLimit": '"resolvers";r=0;t=1'}, b"")]
    assert "trying again in 2 s" in experiment.ginc("--check", env=hub.env)


def test_a_transfer_that_keeps_breaking_goes_on_from_where_it_was(experiment, hub):
    hub.share_sent = 0.6
    experiment.ginc("--check", env=hub.env)
    assert len(hub.downloads()) > 5  # which is the number of attempts
    [found] = hub.cache.glob("*/snapshots/*/model.safetensors")
    assert found.read_bytes() == (hub.folder / "model.safetensors").read_bytes()


def test_a_cached_model_outlives_its_token(experiment, hub):
    wanted = experiment.ginc("--emit=operative", env=hub.env)
    hub.faults["HEAD", "config.json"] = [(401, {"X-Error-Code": "RepoNotFound"}, b"")] * 9
    said = experiment.ginc("--emit=operative", env=hub.env)
    assert "using the cached 'owner/tiny', since the hub answered 401" in said
    assert f"revision = '{COMMIT}'" in said and f"revision = '{COMMIT}'" in wanted


def test_etags_and_variables_mean_what_they_do_to_huggingface_hub(experiment, hub):
    hub.uses_md5 = True
    env = hub.env | {"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "older", "HF_HUB_OFFLINE": ""}
    env |= {"PLACE": str(experiment.folder), "HF_HUB_CACHE": "$PLACE/a/${PLACE}/$UNSET_NAME"}
    experiment.ginc("--check", env=env)
    assert {token for is_store, _, _, token in hub.requests if not is_store} == {"Bearer older"}
    hub.requests.clear()
    script = "import huggingface_hub as h; print(h.hf_hub_download('owner/tiny', 'vocab.txt'))"
    env["TRANSFORMERS_OFFLINE"] = "1"
    assert f"/a{experiment.folder}/$UNSET_NAME/" in run(sys.executable, "-c", script, env=env)
    experiment.ginc("--check", env=env)
    assert hub.requests == []
