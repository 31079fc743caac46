"""Finding every error in a data directory, not just the first."""

from functools import partial
from pathlib import Path

from dptsep.data.directory import Utterance, read_directory, read_scp, read_table
from dptsep.errors import DptsepError
from dptsep.utils.parallel import parallel_map


def _validate_audio(utterance: Utterance, allow_commands: bool) -> list[str]:
    errors, signals = [], {}
    for clip in (utterance.mixture, *utterance.sources):
        if clip.is_command and not allow_commands:
            continue  # Reading the list has reported it.
        try:
            signals[clip] = clip.read_channels()
        except DptsepError as error:
            errors.append(f"{clip.origin}: {str(error).removeprefix(f'{clip.origin}: ')}")

    shapes = {clip: f"{len(samples)} samples at {rate} Hz" for clip, (samples, rate) in signals.items()}
    for clip, (samples, _) in signals.items():
        first_clip = next(iter(signals))
        channel_count, expected_count = samples.shape[1], signals[first_clip][0].shape[1]
        if shapes[clip] != shapes[first_clip]:
            errors.append(
                f"{clip.origin}: has {shapes[clip]}, but {first_clip.origin} has {shapes[first_clip]}"
            )
        elif not len(samples):
            errors.append(f"{clip.origin}: has no samples")
        elif channel_count not in (1, expected_count):
            errors.append(
                f"{clip.origin}: has {channel_count} channels, but {first_clip.origin} has {expected_count}"
            )

    if not errors and all(clip in signals for clip in (utterance.mixture, *utterance.sources)):
        try:
            mixture_channel_count = signals[utterance.mixture][0].shape[1]
            if (utterance.mixture.channel or 0) >= mixture_channel_count:
                raise DptsepError(f"{utterance.mixture.origin}: has no channel {utterance.mixture.channel}")
            utterance.select_references([signals[clip][0] for clip in utterance.sources])
        except DptsepError as error:
            errors.append(str(error))
    return errors


def validate_directory(directory: Path, allow_commands: bool, jobs: int | None) -> tuple[int, list[str]]:
    """The number of utterances, and a line for each error. References are optional."""
    errors: list[str] = []
    if any(directory.glob("spk[0-9]*.scp")):
        utterances = read_directory(directory, allow_commands, errors.append)
    else:
        clips = read_scp(directory / "wav.scp", allow_commands, errors.append)
        utterances = [Utterance(*item) for item in clips.items()]
    mixtures = {utterance.id: utterance.mixture for utterance in utterances}
    for path in sorted([*directory.glob("utt2spk"), *directory.glob("text_spk[0-9]*")]):
        table = read_table(path, errors.append)
        errors += [
            f"{clip.origin}: {key!r} is not in {path}" for key, clip in mixtures.items() if key not in table
        ]
        errors += [
            f"{clip.origin}: {key!r} is not an utterance"
            for key, clip in table.items()
            if key not in mixtures
        ]
    validate_audio = partial(_validate_audio, allow_commands=allow_commands)
    for audio_errors in parallel_map("checking", validate_audio, utterances, jobs):
        errors += audio_errors
    return len(utterances), list(dict.fromkeys(errors))
