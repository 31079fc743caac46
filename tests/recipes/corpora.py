"""Small trees in the layouts of the real corpora."""

import numpy as np
import soundfile

from tests.helpers import voices

SOURCES = voices(1.5, names=("john", "linda", "cori"))
LENGTHS = (24000, 19001, 21000)
NOISE = np.random.default_rng(0).normal(0, 0.02, (40000, 2)).astype(np.float32)
WSJ_ID = "011a0101_1.5_022c0202_-1.5"


def write(path, samples, subtype="PCM_16", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, 16000, subtype, **options)


def librispeech(root, speakers=2):
    """LibriSpeech, wham_noise and the lists, all under `root`."""
    for part, noise in (("train-clean-100", "tr/nsp08"), ("dev-clean", "cv/n"), ("test-clean", "tt/n")):
        write(root / f"wham_noise/{noise[:4]}.wav", NOISE[:12000], "FLOAT")
        header, row = ["mixture_ID"], ["a_b"]
        for index in range(speakers):
            write(root / f"LibriSpeech/{part}/{index}/1/x.flac", SOURCES[index, : LENGTHS[index]])
            header += [f"source_{index + 1}_path", f"source_{index + 1}_gain"]
            row += [f"{part}/{index}/1/x.flac", str(0.5 + index / 4)]
        lines = [",".join([*header, "noise_path", "noise_gain"]), ",".join([*row, f"{noise}.wav", "2.0"])]
        (root / f"libri{speakers}mix_{part}.csv").write_text("\n".join(lines) + "\n")


def wsj0(root):
    """WSJ0, wham_noise with its gains, and the lists of wsj0-2mix and WHAMR!, all under `root`."""
    for index, name in enumerate(
        ("11-1.1/WSJ0/SI_TR_S/011/011A0101.WV1", "11-2.1/wsj0/si_tr_s/022/022c0202.wv1")
    ):
        write(root / "wsj0" / name, SOURCES[index, : LENGTHS[index]], format="NIST")
    (root / "wham_noise/metadata").mkdir(parents=True)
    for split in ("tr", "cv", "tt"):
        (root / f"mix_2_spk_{split}.txt").write_text(
            "wsj0/si_tr_s/011/011a0101.wav 1.5 wsj0/si_tr_s/022/022c0202.wav -1.5\n"
        )
        write(root / f"wham_noise/{split}/{WSJ_ID}.wav", NOISE, "FLOAT")
        gains = {"wsjmix": [[1.2, 0.8]], "wham_speech": [0.5], "wham_noise": [2.0]}
        np.savez(
            root / f"wham_noise/metadata/scaling_{split}.npz",
            utterance_id=np.array([f"{WSJ_ID}.wav"], object),
            speech_start_sample_16k=[4000],
            **{
                f"scaling_{name}_{v}": gain
                for name, gain in gains.items()
                for v in ("8k_min", "16k_min", "16k_max")
            },
        )
        header = (
            "utterance_id,room_x,room_y,room_z,micL_x,micL_y,micR_x,micR_y,mic_z,"
            + "s1_x,s1_y,s1_z,s2_x,s2_y,s2_z,T60"
        )
        (root / f"reverb_params_{split}.csv").write_text(
            f"{header}\n{WSJ_ID}.wav,6,5,3,3,2,3.1,2,1.5,2,3,1.4,4,3.3,1.6,0.25\n"
        )
