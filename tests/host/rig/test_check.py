import cv2
import numpy as np
import pytest

from stereofg import Frame, InputError
from stereofg.media import Recording, read_image
from stereofg.rig import Calibration, Camera, Mode, load_calibration
from stereofg.rig.options import RigOptions
from stereofg.rig.setup import RigSetup
from stereofg.scenes import scene


@pytest.fixture(scope="module")
def shot():
    return scene("crowd", fps=2)[4]


def verdict(*pairs, calibration=None):
    return RigSetup.of_sample(RigOptions(calibration=calibration), [Frame(*pair) for pair in pairs]).alignment


def moved(image, *, right=0.0, down=0.0, degrees=0.0):
    rows, cols = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((cols / 2, rows / 2), degrees, 1) + np.array([[0, 0, right], [0, 0, down]])
    return cv2.warpAffine(image, matrix, (cols, rows), borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("offset", [0, 0.5, -2, 3.5])
def test_a_small_offset_is_measured_whatever_the_gain(shot, offset):
    alignment = verdict((shot.image, moved(shot.right // 2 + 20, down=offset)))
    assert alignment.vertical_offset == pytest.approx(offset, abs=0.1)
    assert alignment.nearest == pytest.approx(np.nanmax(shot.disparity), abs=3)


def test_swapped_views(shot):
    with pytest.raises(InputError, match="the views look swapped: exchange them"):
        verdict((shot.right, shot.image))


def test_swapped_views_whose_calibration_hides_the_sign(shot):
    """Through the wrong camera's principal point, every disparity is positive."""
    left, right = Camera(300, 300, 160, 120), Camera(300, 300, 180, 122)
    calibration = Calibration((Mode(left, right, (0, 0, 0), (-0.1, 0, 0), (320, 240)),))
    pair = shot.image, moved(shot.right, right=20, down=2)
    assert abs(verdict(pair, calibration=calibration).vertical_offset) < 0.1
    with pytest.raises(InputError, match="swapped"):
        verdict(pair[::-1], calibration=calibration)


@pytest.mark.parametrize(
    ("change", "remedy"), [({"down": 12}, "vertical_offset=12.0"), ({"degrees": 2}, "`calibration`")]
)
def test_unrectified_views(shot, change, remedy):
    with pytest.raises(InputError, match=f"not rectified.*{remedy}"):
        verdict((shot.image, moved(shot.right, **change)))


def test_a_part_of_the_scene_that_matches_on_the_wrong_row_is_no_alarm(shot):
    slipped = shot.right.copy()
    slipped[:, :130] = moved(shot.right, down=24)[:, :130]
    assert abs(verdict((shot.image, slipped)).vertical_offset) < 0.1


def test_a_scene_at_infinity_is_not_swapped(shot):
    assert verdict((shot.image, moved(shot.image, right=0.4))).matches > 100


def test_sixteen_bits_of_low_contrast(shot):
    with pytest.raises(InputError, match="swapped"):
        verdict((shot.right + np.uint16(30000), shot.image + np.uint16(30000)))


def test_dark_blank_and_noisy_frames_say_nothing(shot):
    random = np.random.default_rng(0)
    blank = np.full((2, 240, 320), 128, np.uint8)
    clock = np.zeros_like(blank)
    for view, x in zip(clock, (10, 30), strict=True):
        cv2.putText(view, "2027-01-02 07:00:13", (x, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)
    useless = [0 * blank, blank, clock, *(random.integers(0, high, blank.shape, np.uint8) for high in (8, 256))]
    assert verdict(*useless) is None
    assert abs(verdict(*useless, (shot.image, shot.right)).vertical_offset) < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (14, 14)])
def test_tiny_frames_say_nothing(shape):
    assert verdict(np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)) is None


def test_every_middlebury_pair_as_it_is_swapped_and_offset(data):
    folders = sorted((data / "middlebury/trainingQ").iterdir())
    assert len(folders) == 15
    for folder in folders:
        left, right = read_image(folder / "im0.png"), read_image(folder / "im1.png")
        assert abs(verdict((left, right)).vertical_offset) < 0.5
        assert verdict((left, moved(right, down=2))).vertical_offset == pytest.approx(2, abs=0.5)
        with pytest.raises(InputError, match="swapped"):
            verdict((right, left))


def test_the_real_clip_needs_its_calibration_and_its_order(data):
    folder = data / "stereo-video/overhead-people"
    calibration = load_calibration(folder / "calib.json")
    for frame in Recording(folder / "left.mp4", folder / "right.mp4", color=False).read([0, 45, 251]):
        assert abs(verdict((frame.image, frame.right), calibration=calibration).vertical_offset) < 1.5
        with pytest.raises(InputError, match="swapped"):
            verdict((frame.right, frame.image), calibration=calibration)
        with pytest.raises(InputError, match="not rectified"):
            verdict((frame.image, frame.right))


@pytest.mark.parametrize(("seed", "size"), [(0, (640, 480)), (1, (1280, 720))])
def test_a_tiled_wall_is_not_taken_for_a_near_one(seed, size):
    shot = scene("walking", seed=seed, size=size)[0]
    assert verdict((shot.image, shot.right)).nearest == pytest.approx(shot.disparity.max(), rel=0.2)
