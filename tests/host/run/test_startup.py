import numpy as np
import pytest

from stereofg import Frame, InputError
from stereofg.choices import EngineChoices, ModelChoices, RigChoices
from stereofg.run import Startup
from stereofg.run.rig import working_width_for
from stereofg.scenes import scene

DARK = Frame(*np.zeros((2, 120, 160, 3), np.uint8))


def start(**choices):
    return Startup(RigChoices(), EngineChoices("cpu"), ModelChoices(**choices))


@pytest.fixture(scope="module")
def shot():
    return scene("walking", size=(160, 120))[0]


@pytest.mark.parametrize(
    "text",
    [
        "hold=1e-05\nuse_shape=false\nworking_width=320\n",
        "\ufeff# door\r\n\r\n  Hold = 1E-05  # seconds\r\n\tuse-shape =No \r\nworking width= 320.0",
        '[fused]\nhold = 0.00001\nuse_shape = "false"\n[rig]\nworking_width = 320\n',
        "---\nhold: 1e-05\nuse_shape: False\nworking_width: 320\n",
        "hold: 1e-05 # seconds\n use_shape: off\nworking_width : 320\n",
        '\ufeff{"hold": 1e-05, "use_shape": false, "working_width": 320.0}',
    ],
)
def test_settings_read_the_same_however_they_are_saved(tmp_path, text):
    (tmp_path / "settings").write_bytes(text.encode())
    assert start(settings=tmp_path / "settings").settings == {"hold": 1e-05, "use_shape": False, "working_width": 320}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hodl = 5", "'hodl': did you mean 'hold'"),
        ("disparitys: 5", "did you mean 'disparities'"),
        ("hold = 5\nhold = 6", "line 2 gives hold a second value"),
        ("hold = 5\nuse_shape", "line 2 is not"),
        ("hold = 1,5", "hold.* must be a number .* not '1,5'"),
        ("hold =", "hold.* must be a number"),
        ("hold: [1, 2]", "one number or word"),
        ("shadows = maybe", "shadows 'maybe'"),
        ("hold 5", "no named values"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, cause):
    (tmp_path / "settings").write_text(text)
    with pytest.raises(InputError, match=cause):
        start(settings=tmp_path / "settings")


def test_an_option_overrules_set_and_set_the_file(tmp_path):
    (tmp_path / "settings").write_text("hold = 1")
    assert start(settings=tmp_path / "settings", assignments=("hold=2",)).settings == {"hold": 2}
    assert start(assignments=("hold=2",), hold=3).settings == {"hold": 3}


@pytest.mark.parametrize(
    ("shape", "width"), [((240, 360), None), ((480, 640), 320), ((800, 1280), 352), ((2160, 3840), 368)]
)
def test_the_working_width(shape, width):
    assert working_width_for(*shape) == width


def watched(frames):
    startup = start()
    segmenter = startup.segmenter([DARK], 30)
    assert len(list(startup.watch(frames, segmenter))) == len(frames)
    return segmenter


def test_after_a_dark_opening_the_check_goes_on(shot, caplog):
    with pytest.raises(InputError, match="swapped"):
        watched([DARK] * 20 + [Frame(shot.right, shot.image)] * 20)
    lowered = Frame(shot.image, np.roll(shot.right, 2, axis=0))
    assert watched([DARK] * 20 + [lowered] * 20).vertical_offset == 2
    assert "could not be checked" not in caplog.text
    watched([DARK] * 3)
    assert "could not be checked" in caplog.text
