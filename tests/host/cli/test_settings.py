import click
import pytest

from stereofg import InputError
from stereofg.cli.flags import respelled
from stereofg.cli.settings import keywords
from stereofg.config import Config


def start(**options):
    given = keywords(**options)
    Config.of(**given)
    return given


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
    assert start(settings=tmp_path / "settings") == {"hold": 1e-05, "use_shape": False, "working_width": 320}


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
        ("shadows = maybe", "shadows must be true or false, not 'maybe'"),
        ("hold 5", "no named values"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, cause):
    (tmp_path / "settings").write_text(text)
    with pytest.raises(InputError, match=cause):
        start(settings=tmp_path / "settings")


def test_an_option_overrules_set_and_set_the_file(tmp_path):
    (tmp_path / "settings").write_text("hold = 1")
    assert start(settings=tmp_path / "settings", assignments=("hold=2",)) == {"hold": 2}
    assert start(assignments=("hold=2",), hold=3) == {"hold": 3}


def test_colour_may_be_spelled_either_way():
    assert (
        Config.of(use_colour=False) == Config.of(use_color=False) == Config.of(**start(assignments=["use-colour=no"]))
    )


def test_keywords_are_respelled_as_the_flags_that_a_command_has():
    flags = "--check/--no-check", "--vertical-offset", "--calibration-size"
    command = click.Command("segment", params=[click.Option([flag]) for flag in flags])
    message = "`check=False`, `vertical_offset=-1.5`, `load_calibration(size=)`, `hold` or `stereofg calibrate`"
    expected = "--no-check, --vertical-offset -1.5, --calibration-size, `hold` or `stereofg calibrate`"
    assert respelled(message, command) == expected
