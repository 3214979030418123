"""Hub names, read by the real client from a mirror that lists a branch's files but not a commit's."""

import json
import os
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tokenizers import Tokenizer, decoders, models

COMMIT = "a" * 40
TOKENIZER = Tokenizer(models.BPE({"a": 0, "b": 1, "<end>": 2}, []))
TOKENIZER.decoder = decoders.ByteLevel()
MODELS = {
    "chat": {
        "tokenizer.json": TOKENIZER.to_str(),
        "generation_config.json": '{"eos_token_id": 2}',
        "model.safetensors": "weights",
    },
    "bare": {"model.safetensors": "weights"},
}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.body()
        self.send_response(404 if body is None else 200)
        data = (body or "").encode()
        for header in [("Content-Length", len(data)), ("ETag", f'"{zlib.crc32(data)}"'), ("X-Repo-Commit", COMMIT)]:
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_GET

    def body(self):
        match self.path.partition("?")[0].split("/")[1:]:
            case ["api", "models", "some", model, "revision", "main"] if model in MODELS:
                siblings = [{"rfilename": name} for name in MODELS[model]]
                return json.dumps({"id": f"some/{model}", "sha": COMMIT, "siblings": siblings})
            case ["api", "models", "some", model, "tree", "main"] if model in MODELS:
                return json.dumps([{"type": "file", "path": name, "size": 1, "oid": name} for name in MODELS[model]])
            case ["some", model, "resolve", "main", name]:
                return MODELS[model].get(name)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def end_ids(tmp_path):
    """What a new process prints for a hub name's end tokens, or its error."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def read(name, offline="0"):
            settings = {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(tmp_path),
                "HF_HUB_CACHE": str(tmp_path),
                "HF_HUB_OFFLINE": offline,
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "no_proxy": "127.0.0.1",
            }
            code = f"import tabby_grammar as tg; print(*tg.vocabulary_for({name!r}).eos_ids)"
            run = subprocess.run(
                [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True
            )
            return run.stdout.strip() or run.stderr

        yield read
        server.shutdown()


def test_the_tokenizer_comes_without_weights_and_then_works_offline(end_ids, tmp_path):
    assert end_ids("some/chat") == "2"
    assert not list(tmp_path.rglob("*.safetensors"))
    assert end_ids("some/chat", offline="1") == "2"


def test_a_partly_filled_cache_is_completed(end_ids, tmp_path):
    assert end_ids("some/chat") == "2"
    next(tmp_path.rglob("snapshots/*/generation_config.json")).unlink()
    assert end_ids("some/chat") == "2"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("some/absent", "is not a local path, and the model hub"), ("some/bare", "has no tokenizer")],
)
def test_a_model_that_cannot_be_read_is_named(end_ids, name, complaint):
    assert f"FileNotFoundError: {name} {complaint}" in end_ids(name)
