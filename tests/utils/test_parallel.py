import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from dptsep.errors import DptsepError
from dptsep.utils.parallel import parallel_map

PROGRAM = """
from dptsep.utils.parallel import parallel_map
print(list(parallel_map("taking [b] sizes", abs, range(-3, 3), {jobs})))
"""


def run(jobs, stderr):
    command = [sys.executable, "-c", PROGRAM.format(jobs=jobs)]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=environment, check=True)
    assert done.stdout == b"[3, 2, 1, 0, 1, 2]\n"
    return done


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_terminal_shows_how_far_the_work_has_come(jobs):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen:
        with os.fdopen(theirs, "wb") as terminal:
            run(jobs, terminal)
        shown = b""
        with suppress(OSError):  # how a closed terminal ends on Linux
            while part := screen.read(4096):
                shown += part
    assert b"taking [b] sizes" in shown
    assert b"100%" in shown


def test_a_log_gets_no_bar():
    assert run(2, subprocess.PIPE).stderr == b""


def test_workers_exit_when_the_parent_is_killed():
    program = "import os, time\nfrom dptsep.utils.parallel import parallel_map\n"
    program += "def sleep(seconds): os.write(1, b'.'); time.sleep(seconds)\n"
    program += "list(parallel_map('sleeping', sleep, [60, 60], 2))"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, process_group=0) as parent:
        try:
            assert parent.stdout.read(2) == b".."
            parent.kill()
            assert parent.communicate(timeout=10)[0] == b""  # The pipe closes when the last worker exits.
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)


def test_dead_worker_is_reported_in_one_line():
    with pytest.raises(DptsepError, match="a worker process died while exiting"):
        list(parallel_map("exiting", os._exit, [1, 1], 2))
