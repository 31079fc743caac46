"""`dptsep stream`"""

import math
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from dptsep.cli.common import Device, EmbeddingModel, Precision, Task, print_message
from dptsep.errors import DptsepError

TOLERATED_LAG = 0.5  # seconds


def stream(
    rate: Annotated[int, Option(help="The sample rate, in and out.")] = 16000,
    channels: Annotated[int, Option(min=1, help="Of the input, which is mixed down.")] = 1,
    format: Annotated[
        Literal["s16le", "s32le", "f32le", "mulaw", "alaw"], Option(help="The samples, in and out.")
    ] = "s16le",
    mic: Annotated[bool, Option("--mic", help="Listen to the microphone instead of standard input.")] = False,
    model: Annotated[
        str | None, Option("--model", "-m", help="By default live, or base with --speakers.")
    ] = None,
    embedding_model: EmbeddingModel = None,
    task: Task = None,
    speakers: Annotated[int | None, Option(min=1, help="The number of speakers, if not two.")] = None,
    rttm: Annotated[
        Path | None, Option(help="A new file or a FIFO, which gets each segment when it is final.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Separate raw PCM as it arrives, to standard output with one channel per speaker."""
    from dptsep.audio.live import G711_SUBTYPES, Inbox, to_pcm

    if sys.stdout.isatty():
        raise DptsepError("the output is raw audio: send it to a file or a pipe")
    if mic and format in G711_SUBTYPES:
        raise DptsepError(f"--mic cannot record {format}; choose a linear --format")
    inbox = Inbox(format, channels)
    signal.signal(signal.SIGINT, inbox.close)
    signal.signal(signal.SIGTERM, inbox.close)
    if not mic:
        inbox.read_from(sys.stdin.fileno())  # at once, so that nothing is dropped while torch loads

    from dptsep.outputs.rttm import RttmAppender
    from dptsep.separate.separator import Separator
    from dptsep.utils.outputs import is_stream

    model = model or ("live" if speakers in (None, 2) else "base")
    separator = Separator.from_pretrained(model, device, precision, task, embedding_model)
    tracks = separator.stream(rate, channels, channels_first=False, speakers=speakers)
    lag, tolerated = 0.0, max(TOLERATED_LAG, tracks.latency)

    def send(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    try:
        with ExitStack() as stack:
            file = rttm and stack.enter_context(rttm.open("a" if is_stream(rttm) else "x", encoding="utf-8"))
            appender, sent_length = file and RttmAppender(file, tracks.names), 0
            if mic:
                stack.enter_context(inbox.listening(rate))
            for block in inbox.blocks():
                start = time.monotonic()
                separated = tracks.push(block)
                lag = max(lag + time.monotonic() - start - len(block) / rate, 0)
                if lag > tolerated:
                    print_message(f"falling behind the input, by {lag:.1f} s")
                    tolerated = 2 * lag
                send(to_pcm(separated, format))
                sent_length += separated.shape[1]
                if appender and sent_length % (rate // 4) < separated.shape[1]:  # four times a second
                    appender.append(tracks.segments, sent_length / rate)
            send(to_pcm(tracks.flush(), format))
            if appender:
                appender.append(tracks.segments, math.inf)
    except BrokenPipeError:  # The reader has had enough. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
