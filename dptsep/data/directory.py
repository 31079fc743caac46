"""Kaldi's and ESPnet's data directories: `wav.scp`, `spk1.scp`, ..., and optionally `segments`."""

import hashlib
import io
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import soxr

from dptsep.audio.reader import Recording, read_mono
from dptsep.data.archives import read_archive_entry
from dptsep.errors import DptsepError
from dptsep.utils.files import read_text
from dptsep.utils.outputs import OutputSet

MAX_LIST_BYTES = 256 * 2**20
MAX_SECONDS = 1e9  # of a time in `segments`
MIN_REFERENCE_CHANNEL_POWER = 1e-3  # relative to the reference's loudest channel
ARCHIVE_ENTRY = re.compile(r"(.+\.ark):([0-9]{1,18})")

Report = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Clip:
    """A recording, or the part of it between two times in seconds."""

    entry: str
    """A path, `path.ark:offset`, or a shell command that ends in `|`."""
    origin: str = ""
    """The list and the line that name it."""
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    """The index from 0 of the only channel to read."""

    @property
    def is_command(self) -> bool:
        return self.entry.endswith("|")

    @property
    def path(self) -> Path | None:
        """The file that holds the audio, which may be an archive; None for a command."""
        archive = ARCHIVE_ENTRY.fullmatch(self.entry)
        return None if self.is_command else Path(archive[1] if archive else self.entry)

    def source(self) -> Path | io.BytesIO:
        """The whole recording, with all its channels."""
        if self.is_command:
            result = subprocess.run(
                self.entry[:-1], shell=True, stdin=subprocess.DEVNULL, capture_output=True
            )
            if result.returncode:
                raise DptsepError(f"{self.origin}: the command failed with exit status {result.returncode}")
            content = io.BytesIO(result.stdout)
        elif archive := ARCHIVE_ENTRY.fullmatch(self.entry):
            content = io.BytesIO(read_archive_entry(Path(archive[1]), int(archive[2])))
        else:
            return Path(self.entry)
        content.name = self.origin  # for error messages
        return content

    def read(self, rate: int | None = None) -> tuple[np.ndarray, int]:
        """The clip's channel, or else the downmix: (time,), and the sample rate."""
        return read_mono(self.source(), rate, self.start, self.end, channel=self.channel)

    def read_channels(self) -> tuple[np.ndarray, int]:
        """All channels (time, channels), and the sample rate."""
        with Recording(self.source()) as recording:
            return recording.read(self.start, self.end), recording.rate


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    mixture: Clip
    sources: tuple[Clip, ...] = ()

    def read(self, rate: int | None = None) -> tuple[np.ndarray, np.ndarray, int]:
        """The mixture (time,), its sources (speakers, time) and their rate.

        As in ESPnet, multichannel references and their mixture are read at channel 0.
        """
        channels, sample_rates = zip(*(clip.read_channels() for clip in self.sources))
        is_multichannel = any(samples.shape[1] > 1 for samples in channels)
        clip = replace(self.mixture, channel=self.mixture.channel or 0) if is_multichannel else self.mixture
        mixture, rate = clip.read(rate)
        sources = [
            source if source_rate == rate else soxr.resample(source, source_rate, rate)
            for source, source_rate in zip(self.select_references(channels), sample_rates)
        ]
        for clip, source in zip(self.sources, sources):
            if len(source) != len(mixture):
                raise DptsepError(f"{clip.origin}: {len(source)} samples, but the mixture has {len(mixture)}")
        return mixture, np.stack(sources), rate

    def select_references(self, channels: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One channel of each source's (time, channels). Raises if the speakers are on separate channels."""
        references = []
        for clip, samples in zip(self.sources, channels):
            index = (clip.channel or 0) if samples.shape[1] > 1 else 0
            if index >= samples.shape[1]:
                raise DptsepError(f"{clip.origin}: has no channel {index}")
            if samples.shape[1] > 1 and clip.channel is None:
                power = np.square(samples).sum(0)
                if power[0] < MIN_REFERENCE_CHANNEL_POWER * power.max():
                    raise DptsepError(
                        f"{clip.origin}: references are read at channel 0, but this one's speech is on "
                        f"channel {power.argmax()}; save it as mono"
                    )
            references.append(np.ascontiguousarray(samples[:, index]))
        is_multichannel = any(samples.shape[1] > 1 for samples in channels)
        for (first_clip, first), (clip, second) in combinations(zip(self.sources, references), 2):
            if is_multichannel and np.array_equal(first, second) and first.any():
                raise DptsepError(
                    f"{clip.origin}: is the same signal as {first_clip.origin}; give each a mono file"
                )
        return references


def _raise_error(message: str) -> None:
    raise DptsepError(message)


def read_table(path: Path, report: Report = _raise_error) -> dict[str, Clip]:
    """Lines of `key value`, in key order."""
    table: dict[str, Clip] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path, MAX_LIST_BYTES)), 1):
        origin, fields = f"{path}:{number}", line.strip().split(maxsplit=1)
        if len(fields) == 1:
            report(f"{origin}: {fields[0][:80]!r} has nothing after it; a line is an id, a space and a value")
        elif fields and fields[0] in table:
            report(f"{origin}: {fields[0]!r} is already on {table[fields[0]].origin}")
        elif fields and re.search(r"[/\\]|^\.\.?$", fields[0]):
            report(f"{origin}: the id {fields[0]!r} names files, so it cannot hold a slash or be . or ..")
        elif fields:
            table[fields[0]] = Clip(fields[1], origin)
    return dict(sorted(table.items()))


def read_scp(path: Path, allow_commands: bool = False, report: Report = _raise_error) -> dict[str, Clip]:
    """A list of recordings by utterance, cut as the `segments` beside it says."""
    table = read_table(path, report)
    for clip in table.values():
        if clip.is_command and not allow_commands:
            report(f"{clip.origin}: this entry is a shell command; it runs only with --allow-commands")
    segments = path.with_name("segments")
    if not segments.exists():
        return table
    clips = {}
    for key, line in read_table(segments, report).items():
        try:
            recording, start, end, channel = _parse_segment(line.entry)
        except DptsepError as error:
            report(f"{line.origin}: {error}")
            continue
        if recording in table:
            clips[key] = replace(table[recording], start=start, end=end, channel=channel)
        else:
            report(f"{line.origin}: recording {recording!r} is not in {path}")
    return clips


def _parse_segment(entry: str) -> tuple[str, float, float | None, int | None]:
    """Kaldi's `recording start end [channel]`, where an end of -1 is the end of the recording."""
    recording, *fields = entry.split()
    try:
        start, end = map(float, fields[:2])
        channel = int(" ".join(fields[2:])) if fields[2:] else None
    except ValueError:
        raise DptsepError(
            "a line is an utterance, a recording, a start and an end in seconds, and an optional channel"
        ) from None
    if not (0 <= start < MAX_SECONDS and end < MAX_SECONDS):
        raise DptsepError(f"start ({start:g}) and end ({end:g}) must be from 0 to {MAX_SECONDS:g} seconds")
    if end <= start and end != -1:
        raise DptsepError(f"end ({end:g}) must be greater than start ({start:g})")
    if channel is not None and channel < 0:
        raise DptsepError(f"channel ({channel}) must be an index from 0")
    return recording, start, None if end == -1 else end, channel


def is_data_directory(directory: Path) -> bool:
    return (directory / "wav.scp").exists()


def has_multichannel_references(directory: Path, allow_commands: bool = False) -> bool:
    """Judged by the first reference; False if that cannot be read."""
    with suppress(DptsepError):
        for clip in read_scp(directory / "spk1.scp", allow_commands).values():
            with Recording(clip.source(), channel=clip.channel) as recording:
                return recording.channels > 1
    return False


def read_directory(
    directory: Path, allow_commands: bool = False, report: Report = _raise_error
) -> list[Utterance]:
    """The utterances of a directory with references. Each error goes to `report`, which raises by default."""
    mixtures = read_scp(directory / "wav.scp", allow_commands, report)
    if not mixtures:
        report(f"{directory / 'wav.scp'}: no utterances")
    speakers: list[dict[str, Clip]] = []
    while (path := directory / f"spk{len(speakers) + 1}.scp").exists() or not speakers:
        table = read_scp(path, allow_commands, report)
        for key in sorted(mixtures.keys() - table.keys()):
            report(f"{mixtures[key].origin}: {key!r} is not in {path}")
        for key in sorted(table.keys() - mixtures.keys()):
            report(f"{table[key].origin}: {key!r} is not in {directory / 'wav.scp'}")
        speakers.append(table)
    return [
        Utterance(key, mixture, tuple(table[key] for table in speakers if key in table))
        for key, mixture in mixtures.items()
    ]


def write_directory(
    directory: Path, rows: Iterable[tuple[str, Path, Sequence[Path]]], tree: Path | None = None
) -> None:
    """Write (id, mixture, sources) as ESPnet expects: sorted, with each utterance as its own speaker.

    `tree` is the directory of the audio. Lists of it that release 0.1 wrote may be replaced.
    """
    tables: dict[str, list[str]] = {}
    for key, mixture, sources in sorted(rows, key=lambda row: row[0]):
        for path in (mixture, *sources):
            if re.search(r"[\r\n\ud800-\udfff]", str(path.absolute())):
                raise DptsepError(f"{path.absolute()}: a listed path must be one line of UTF-8; rename it")
        values = {f"spk{index}.scp": path.absolute() for index, path in enumerate(sources, 1)}
        for name, value in (values | {"utt2spk": key, "spk2utt": key, "wav.scp": mixture.absolute()}).items():
            tables.setdefault(name, []).append(f"{key} {value}\n")
    contents = {name: "".join(lines).encode() for name, lines in tables.items()}
    provenance = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}

    find_legacy_files = partial(_find_legacy_lists, directory, tree) if tree else tuple
    outputs = OutputSet(directory, "lists", overwrite=True, find_legacy_files=find_legacy_files)
    if outputs.is_current(provenance):
        return
    # A foreign `segments`, or a list of a further speaker, would be read together with the new lists.
    outputs.check([*map(directory.joinpath, [*contents, "segments"]), *directory.glob("spk[0-9]*.scp")])
    with outputs.write(provenance) as staging:
        for name, content in contents.items():
            (staging / name).write_bytes(content)


def _find_legacy_lists(directory: Path, tree: Path) -> list[Path]:
    """The directory's lists, if they have exactly the form in which release 0.1 listed `tree`."""
    audio_lists = [directory / "wav.scp", *sorted(directory.glob("spk[0-9]*.scp"))]
    speaker_maps = [directory / "utt2spk", directory / "spk2utt"]
    try:
        tables = {path: read_table(path) for path in (*audio_lists, *speaker_maps)}
    except DptsepError:
        return []
    is_legacy = all(
        table.keys() == tables[audio_lists[0]].keys()
        and all(
            clip.entry == key if path in speaker_maps else clip.entry.startswith(f"{tree.absolute()}/")
            for key, clip in table.items()
        )
        for path, table in tables.items()
    )
    return list(tables) if is_legacy else []
