import pytest

from dptsep import DptsepError
from dptsep.training.config import load_config
from tests.helpers import ROOT

BASE = ROOT / "conf/base.yaml"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n  ", "\n\t").replace(": ", ":\t"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("2.5e-3", "25e-4"),
    ],
)
def test_a_config_as_people_save_it(tmp_path, change):
    (tmp_path / "c.yaml").write_bytes(change(BASE.read_text()).encode())
    assert load_config(tmp_path / "c.yaml") == load_config(BASE)


def test_overrides_reach_lists_and_new_sections():
    config = load_config(BASE, ["model.inter.1.heads=4", "data.mixing.room=0.5", "train.optimizer.lr=1e-4"])
    assert (config.model.intra[1].heads, config.model.inter[1].heads) == (2, 4)
    assert (config.data.mixing.room, config.train.optimizer.lr) == (0.5, 1e-4)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: !!python/object/apply:os.system [touch ran]", "python/object"),
        ("train: {}\ntrain: {}", ":2: 'train' is given twice"),
        ("[" * 5000 + "]" * 5000, "levels"),
        ("a: &a [*a]", "levels"),
        (BOMB, "values"),
        ("#" * 300_000, "limit"),
        ("- 1", "a mapping"),
        (BASE.read_text().replace("width", "witdh"), "unknown key 'model.witdh'"),
        (BASE.read_text().replace("heads: 2", "heads: 7"), "7 heads"),
    ],
    ids=range(9),
)
def test_a_bad_config_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(DptsepError, match=message):
        load_config(tmp_path / "c.yaml")
    assert not (tmp_path / "ran").exists()
