import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT

MAY_IMPORT = {
    "audio": set(),
    "models": set(),
    "data": {"audio", "models"},
    "pretrained": {"audio", "models"},
    "backends": {"audio", "models", "pretrained"},
    "diarization": {"audio", "models"},
    "outputs": {"audio", "diarization"},
    "separate": {"audio", "backends", "models", "data", "pretrained", "diarization", "outputs"},
    "transcription": {"audio", "pretrained", "diarization", "outputs", "separate"},
    "web": {"audio", "diarization", "outputs", "separate", "transcription"},
    "scoring": {"audio", "diarization", "models", "data", "pretrained"},
    "evaluation": {"audio", "data", "separate", "scoring"},
    "training": {"audio", "models", "data", "pretrained", "separate", "scoring"},
    "report": {"audio", "backends", "diarization", "models", "data", "pretrained", "separate", "scoring"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    trees = [ast.parse(path.read_text()) for path in (ROOT / "dptsep" / package).rglob("*.py")]
    modules = [node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    used = {name.split(".")[1] for name in modules if name.startswith("dptsep.")}
    assert used & {*MAY_IMPORT, "cli"} <= MAY_IMPORT[package] | {package}


def loaded_by(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", code], check=True, capture_output=True, text=True
        ).stdout.split()
    )


def test_help_does_not_import_torch():
    code = "from dptsep.cli import app\n"
    code += "for a in [], ['separate'], ['prepare', 'wham']: app(a + ['--help'], standalone_mode=False)"
    modules = loaded_by(code)
    assert "typer" in modules and "torch" not in modules


def test_separating_needs_no_extra(mix):
    modules = loaded_by(
        f"from dptsep.cli import app; app(['separate', '{mix}', '-o', '{mix.parent}'], standalone_mode=False)"
    )
    assert (mix.parent / "mix_s2.wav").exists()
    assert not modules & {
        "lightning",
        "scipy",
        "pesq",
        "matplotlib",
        "onnxruntime",
        "torchaudio",
        "dptsep.training",
    }
