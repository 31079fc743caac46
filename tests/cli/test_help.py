from importlib.metadata import version

import pytest


def test_version(cli):
    result = cli("--version")
    assert (result.code, result.out) == (0, f"dptsep {version('dptsep')}\n")


@pytest.mark.parametrize("command", [[], ["separate"], ["train"], ["prepare", "librimix"]])
def test_short_help_option_shows_no_python_types(cli, command):
    result = cli(*command, "-h")
    assert result.code == 0 and "Usage:" in result.out and "list[" not in result.out
