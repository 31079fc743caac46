"""Pack a corpus as Opus, in parts that are small enough to copy to a rented GPU machine."""

import io
import tarfile
from functools import partial
from pathlib import Path

import av
import numpy as np
import typer

from dptsep.audio.blocks import fit_length
from dptsep.audio.finding import find_audio
from dptsep.audio.reader import read_mono
from dptsep.utils.parallel import parallel_map

RATE = 16000


def encode_opus(path: Path) -> bytes:
    """At about 40 kbit/s, which is 18 MB an hour."""
    samples, file = read_mono(path, RATE)[0], io.BytesIO()
    samples = fit_length(samples, max(len(samples), 1))  # A frame cannot be empty.
    samples = 0.5 * samples / (np.abs(samples).max() + 1e-9)
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.rate, frame.pts = RATE, 0
    with av.open(file, "w", "ogg") as ogg:  # At this rate, more effort only takes longer.
        stream = ogg.add_stream("libopus", RATE, {"compression_level": "0"}, layout="mono", bit_rate=40_000)
        ogg.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


def pack_file(corpus: Path, path: Path) -> tuple[str, bytes]:
    """Opus stays as it is, and so do impulse responses, which a lossy codec would distort."""
    name = path.relative_to(corpus).as_posix()
    if path.suffix == ".opus" or name.startswith("rirs/"):
        return name, path.read_bytes()
    return f"{name}.opus", encode_opus(path)


def main(corpus: Path, out: Path, megabytes: float = 50) -> None:
    """Write OUT/part-1.tar, part-2.tar, ... Unpacked into one directory, they are the corpus again."""
    paths = find_audio(corpus)
    out.mkdir(parents=True)
    number = 1
    archive = tarfile.open(out / "part-1.tar", "w")  # noqa: SIM115
    for name, content in parallel_map("packing", partial(pack_file, corpus), paths):
        if archive.offset and archive.offset + len(content) + 2 * tarfile.RECORDSIZE > megabytes * 1e6:
            archive.close()
            archive = tarfile.open(out / f"part-{(number := number + 1)}.tar", "w")  # noqa: SIM115
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    archive.close()


if __name__ == "__main__":
    typer.run(main)
