"""Audio inside a Kaldi archive, which a list names as `path.ark:offset`."""

import os
from pathlib import Path

from dptsep.errors import DamagedAudioError, DptsepError


def read_archive_entry(path: Path, offset: int) -> bytes:
    """The audio file at a byte offset: a WAV as Kaldi stores it, or any format as kaldiio does."""
    try:
        with path.open("rb") as file:
            archive_size = os.fstat(file.fileno()).st_size
            file.seek(min(offset, archive_size))
            header = file.read(16).ljust(16, b"\0")
            if header.startswith(b"RIFF"):
                start, size = offset, 8 + int.from_bytes(header[4:8], "little")
            elif header.startswith(b"AUDIO"):  # then the byte count of the size, and the size
                start, size = offset + 6 + header[5], int.from_bytes(header[6 : 6 + header[5]], "little")
            else:
                raise DptsepError(f"{path}:{offset}: no audio starts at this offset")
            if start + size > archive_size:
                raise DamagedAudioError(f"{path}:{offset}: the archive is cut off inside this entry")
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise DptsepError(f"{path}: {error.strerror}") from None
