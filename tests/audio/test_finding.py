import os

import pytest

from dptsep.audio.finding import find_audio
from dptsep.errors import DptsepError


@pytest.mark.parametrize("name", ["call.wav", "speaker"])
def test_broken_link_is_an_error(tmp_path, name):
    (tmp_path / name).symlink_to("unmounted")
    with pytest.raises(DptsepError, match=f"{name}: is a broken link to unmounted"):
        find_audio(tmp_path)


def test_unreadable_subdirectory_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def deny_locked(path):  # File modes do not stop root, which CI runs as.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_locked)
    with pytest.raises(DptsepError, match="locked: cannot be scanned: Permission denied"):
        find_audio(tmp_path)
