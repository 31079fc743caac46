import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dptsep.errors import DptsepError
from dptsep.utils import fingerprints
from dptsep.utils.fingerprints import fingerprint_files
from dptsep.utils.outputs import OutputFile, OutputSet, get_file_id


def write_result(directory, contents, provenance=None, **options):
    with OutputSet(directory, "result", **options).write(provenance) as staging:
        for name, text in contents.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file() and ".dptsep" not in path.parts]
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_overwrite_replaces_own_files_and_keeps_foreign_files(tmp_path):
    write_result(tmp_path, {"a": "1", "extra/b": "1", "edited": "1"})
    (tmp_path / "notes").write_text("user")
    (tmp_path / "edited").write_text("u")
    with pytest.raises(DptsepError, match="use --overwrite"):
        write_result(tmp_path, {"a": "2"})
    write_result(tmp_path, {"a": "2"}, overwrite=True)
    assert read_files(tmp_path) == {"a": "2", "notes": "user", "edited": "u"}
    assert not (tmp_path / "extra").exists()


@pytest.mark.parametrize("kind", ["foreign", "modified", "symlink", "input"])
def test_refused_destination_changes_nothing(tmp_path, kind):
    write_result(tmp_path, {"a": "1"} | ({} if kind in ("foreign", "symlink") else {"b": "1"}))
    if kind == "symlink":
        (tmp_path / "b").symlink_to("a")
    elif kind != "input":
        (tmp_path / "b").write_text("u")
    input_ids = [get_file_id(tmp_path / "b")] if kind == "input" else []
    expected = read_files(tmp_path)
    with pytest.raises(DptsepError, match=r"b: (already exists and|is an input)"):
        write_result(tmp_path, {"a": "2", "b": "2"}, overwrite=True, input_ids=input_ids)
    assert read_files(tmp_path) == expected


def test_result_is_current_only_with_same_provenance_and_content(tmp_path):
    write_result(tmp_path / "old", {"a": "1"}, {"options": (1, 2)})
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    outputs = OutputSet(tmp_path / "new", "result")
    assert outputs.is_current({"options": (1, 2)})
    assert not outputs.is_current({"options": (1, 3)})
    (tmp_path / "new/a").write_text("2")
    assert not outputs.is_current({"options": (1, 2)})


def test_legacy_files_are_replaced_only_while_there_is_no_record(tmp_path):
    options = {"overwrite": True, "find_legacy_files": lambda: [tmp_path / "a", tmp_path / "b"]}
    for name in "ab":
        (tmp_path / name).write_text("0")
    write_result(tmp_path, {"a": "1"}, **options)
    assert read_files(tmp_path) == {"a": "1"}
    (tmp_path / "b").write_text("user")
    write_result(tmp_path, {"a": "2"}, **options)
    assert read_files(tmp_path) == {"a": "2", "b": "user"}


def test_interrupted_publication_is_stale_and_replaceable(tmp_path, monkeypatch):
    write_result(tmp_path, {"a": "1", "b": "1"}, {"run": 1})
    move = shutil.move

    def fail_on_second_file(source, destination):
        if destination.name == "b":
            raise KeyboardInterrupt
        return move(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", fail_on_second_file)
        write_result(tmp_path, {"a": "2", "b": "2"}, {"run": 2}, overwrite=True)
    assert OutputSet(tmp_path, "result").get_provenance() is None
    write_result(tmp_path, {"a": "3", "b": "3"}, overwrite=True)
    assert read_files(tmp_path) == {"a": "3", "b": "3"}


def test_record_cannot_name_files_outside_its_directory(tmp_path):
    write_result(tmp_path / "out", {"a": "1"})
    (tmp_path / "a").write_text("1")
    record_path = OutputSet(tmp_path / "out", "result").record_path
    record = json.loads(record_path.read_text())
    record["files"][0][0] = "../a"
    record_path.write_text(json.dumps(record))
    write_result(tmp_path / "out", {"b": "2"}, overwrite=True)
    assert (tmp_path / "a").exists()


def test_concurrent_writers_do_not_mix_results(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run: write_result(tmp_path, dict.fromkeys("abc", run), overwrite=True), "1234"))
    assert len(set(read_files(tmp_path).values())) == 1


def test_fifo_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "fifo").read_text)
        OutputFile(tmp_path / "fifo").write_text("rows")
    assert received.result() == "rows" and (tmp_path / "fifo").is_fifo()


def test_redirected_stdout_is_written_to_in_order(tmp_path):
    code = "from dptsep.utils.outputs import *\n"
    code += "print(1); OutputFile(Path('/dev/stdout')).write_text('2'); print(3)"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "1\n23\n"


def test_fingerprint_depends_on_content_and_caches_unchanged_files(tmp_path, monkeypatch):
    path, cache_path = tmp_path / "a", tmp_path / "cache.json"
    path.write_text("1")
    expected = fingerprint_files([shutil.copy(path, tmp_path / "copy")])
    monkeypatch.setattr(fingerprints, "TIMESTAMP_RESOLUTION_SECONDS", -1)
    assert fingerprint_files([path], cache_path) == expected
    with monkeypatch.context() as patch:
        patch.delattr(fingerprints.hashlib, "file_digest")
        assert fingerprint_files([path], cache_path) == expected
    path.write_text("2")
    os.utime(path, (0, 0))
    assert fingerprint_files([path], cache_path) != expected
