"""How the hook starts: its checks, and the launcher's answer to a folder that is something else."""

from __future__ import annotations

import shutil
import subprocess
import sys

import pytest

from tabby_grammar.compose import TOOL_FORMATS
from tabby_grammar.tabby import SeamMoved
from tabby_grammar.tabby.seams import seam
from tabby_grammar.tabby.settings import OUR_FORMATS

from .installation import CHECKOUTS, LAUNCHER


@pytest.mark.parametrize(
    ("path", "parameters", "message"),
    [
        ("json.absent:name", (), "json.absent is missing"),
        ("json:JSONDecoder.absent", (), "json:JSONDecoder.absent is missing"),
        ("json:dumps", ("obj", "absent"), "json:dumps has no parameter 'absent'"),
    ],
)
def test_a_moved_seam_is_named(path, parameters, message):
    with pytest.raises(SeamMoved, match=message):
        seam(path, *parameters)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no main.py"),
        ({"main.py": ""}, "endpoints.server is not on sys.path"),
        (
            {
                "main.py": "import sys\nassert 'torch' not in sys.modules and sys.argv[1:] == ['--port', '1']\n"
                "import endpoints.server",
                "endpoints/server.py": "",
            },
            "common.model is missing",
        ),
    ],
)
def test_the_launcher_stops_in_another_program(tmp_path, files, message):
    (tmp_path / "endpoints").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "tabby_grammar.cli", "tabby", str(tmp_path), "--port", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_the_launcher_stops_in_one_line_when_no_engine_can_serve(tmp_path):
    (tmp_path / "endpoints").mkdir()
    (tmp_path / "endpoints" / "server.py").touch()
    (tmp_path / "main.py").write_text("import endpoints.server")
    absent = ["tabby_grammar.backends.native._kernel", "llguidance", "xgrammar", "outlines_core"]
    absent += ["lmformatenforcer", "formatron", "kbnf"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    program += "from tabby_grammar.cli import main; sys.exit(main(['tabby', '.']))"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "native" in line and "llguidance" in line


@pytest.mark.parametrize("checkout", CHECKOUTS, ids=lambda path: path.name)
def test_a_moved_seam_stops_the_start(checkout, tmp_path):
    home = shutil.copytree(checkout, tmp_path / "tabby", ignore=shutil.ignore_patterns(".git", "models", "venv"))
    for path in (home / "endpoints").rglob("*.py"):
        path.write_text(path.read_text().replace("apply_chat_template", "render_prompt"))
    result = subprocess.run([*LAUNCHER, str(home), "--host", "127.0.0.1"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "endpoints.OAI.router:apply_chat_template is missing" in result.stderr


def test_tabbyapis_tool_formats_name_ours():
    assert set(OUR_FORMATS.values()) <= TOOL_FORMATS.keys()
