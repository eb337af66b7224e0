"""One known rig, written down in each format, must give the depth of known points."""

import json
import pickle
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import InputError
from stereofg.rig import Calibration, Geometry, calibration_from_camera_info, load_calibration

SIZE = 1280, 720
K1 = np.array([[700.0, 0, 650], [0, 704, 352], [0, 0, 1]])
K2 = np.array([[694.0, 0, 622], [0, 697, 371], [0, 0, 1]])
D1 = np.array([-0.17, 0.03, 1e-05, -0.002, 0.0])
D2 = np.array([-0.15, 0.02, 0.001, 0.001, 0.0])
TURN = np.array([0.01, 0.025, -0.015])
R = cv2.Rodrigues(TURN)[0]
T = np.array([-0.12, 0.002, -0.003])
R1, R2, P1, P2, Q, *_ = cv2.stereoRectify(K1, D1, K2, D2, SIZE, R, T.reshape(3, 1))
POINTS = np.array([[-0.6, -0.35, 1.0], [0.9, -0.2, 2.0], [0.1, 0.4, 3.0], [-0.5, 0.5, 1.5]])
GAP = np.array([[0, 0, 30, 0], [0] * 4, [0] * 4])  # a right principal point that lies further right
BODY = np.block([[cv2.Rodrigues(np.array([0.1, -0.2, 1.5]))[0], np.c_[[0.02, -0.06, 0.01]]], [0, 0, 0, 1]])
TO_BODY = np.array([BODY, BODY @ np.linalg.inv(np.block([[R, T[:, None]], [0, 0, 0, 1]]))])


def numbers(values, between=" "):
    return between.join(map(repr, np.ravel(values).tolist()))


def storage(suffix, **fields):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in fields.items():
        file.write(name, value)
    return re.sub(r"%YAML.*", "%YAML:1.0", file.releaseAndGetString())


def opencv(suffix, unit=1):
    return storage(suffix, image_width=1280, image_height=720, M1=K1, D1=D1[None], M2=K2, D2=D2[None], R=R, T=T * unit)


def ros(matrix, distortion, turn, projection, model="plumb_bob"):
    fields = {
        "camera_matrix": matrix,
        "distortion_coefficients": distortion[None],
        "rectification_matrix": turn,
        "projection_matrix": projection,
    }
    return f"image_width: 1280\nimage_height: 720\ndistortion_model: {model}\n" + "".join(
        f"{name}:\n  rows: {len(value)}\n  cols: {value.shape[1]}\n  data: [{numbers(value, ', ')}]\n"
        for name, value in fields.items()
    )


def ros_message(*matrices):
    fields = "".join(f"{name}: [{numbers(value, ', ')}]\n" for name, value in zip("KDRP", matrices, strict=True))
    return f'header:\n  seq: 7\nheight: 720\nwidth: 1280\ndistortion_model: "plumb_bob"\n{fields}---\n'


def kalibr(cameras=((K1, D1), (K2, D2)), turn=R, shift=T, projection="pinhole", model="radtan"):
    text = ""
    for number, (matrix, distortion) in enumerate(cameras):
        text += (
            f"cam{number}:\n  camera_model: {projection}\n  distortion_model: {model}\n  resolution: [1280, 720]\n"
            f"  intrinsics: [{numbers(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], ', ')}]\n"
            f"  distortion_coeffs: [{numbers(distortion[:4], ', ')}]\n"
        )
    pose = [*np.c_[turn, shift], [0, 0, 0, 1]]
    return text + "  T_cn_cnm1:\n" + "".join(f"  - [{numbers(row, ', ')}]\n" for row in pose)


def kalibr_with_imu(name, poses):
    text = kalibr().partition("  T_cn_cnm1")[0]
    for number, pose in enumerate(poses):
        rows = "".join(f"    - [{numbers(row, ', ')}]\n" for row in pose)
        text = text.replace(f"cam{number}:\n", f"cam{number}:\n  {name}: # a comment\n{rows}")
    return "%YAML:1.0\n" + text


def euroc(matrix, distortion, to_body):
    return (
        f"sensor_type: camera\ncomment: a camera (left or right)\nT_BS:\n  cols: 4\n  rows: 4\n"
        f"  data: [{numbers(to_body, ', ')}]\nrate_hz: 20\nresolution: [1280, 720]\ncamera_model: pinhole\n"
        f"intrinsics: [{numbers(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], ', ')}] #fu, fv, cu, cv\n"
        f"distortion_model: radial-tangential\ndistortion_coefficients: [{numbers(distortion[:4], ', ')}]\n"
    )


def ost(side, *matrices):
    text = f"# oST version 5.0 parameters\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo/{side}]\n\n"
    for name, value in zip(("camera matrix", "distortion", "rectification", "projection"), matrices, strict=True):
        text += "\n".join([name, *map(numbers, np.atleast_2d(value)), "\n"])
    return text


def zed_disto(*lenses, names=("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")):
    sections = zip(("LEFT", "RIGHT"), lenses, strict=True)
    return "".join(
        f"[{side}_DISTO]\n" + "".join(f"{a} = {b}\n" for a, b in zip(names, [*lens, 0, 0, 0], strict=False))
        for side, lens in sections
    )


def depthai(kind=0):
    """Calibrated at 1280x800, of which 1280x720 is a crop; the chain runs through the color camera between them."""

    def camera(matrix, distortion, following, turn, shift):
        return {
            "cameraType": kind,
            "width": 1280,
            "height": 800,
            "intrinsicMatrix": (matrix + np.array([[0, 0, 0], [0, 0, 40], [0, 0, 0]])).tolist(),
            "distortionCoeff": [*distortion.tolist(), *[0] * 9],
            "extrinsics": {
                "toCameraSocket": following,
                "rotationMatrix": turn.tolist(),
                "translation": dict(zip("xyz", (100 * shift).tolist(), strict=True)),
            },
        }

    half = np.array([-0.05, 0, 0])
    cameras = [
        [0, camera(K1, D1, 2, R, T - R @ half)],
        [1, camera(K1, D1, 0, np.eye(3), half)],
        [2, camera(K2, D2, -1, np.zeros((3, 3)), np.zeros(3))],
    ]
    sockets = {"leftCameraSocket": 1, "rightCameraSocket": 2}
    return json.dumps({"cameraData": cameras, "stereoRectificationData": sockets}, indent=1)


def zed():
    text = ""
    for mode, scale in ("FHD", 2), ("HD", 1):  # FHD is a wider crop of the sensor, not a scaled HD
        for side, matrix, distortion in ("LEFT", K1, D1), ("RIGHT", K2, D2):
            values = [*scale * matrix[[0, 1, 0, 1], [0, 1, 2, 2]], *distortion[:4]]
            names = ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"]
            text += f"[{side}_CAM_{mode}]\n" + "".join(f"{a}={b}\n" for a, b in zip(names, values, strict=True))
    return (
        text
        + "[STEREO]\nBaseline=120\nTY=2\nTZ=-3\nRX_HD=0.01\nCV_HD=0.025\nRZ_HD=-0.015\nRX_FHD=0\nCV_FHD=0\nRZ_FHD=0\n"
    )


def kitti_raw(rectified_size="1200 600"):
    text = "calib_time: 09-Jan-2012 13:57:47\n"
    origin = np.array([0.06, 0, 0])  # camera 0 is not camera 2
    for n, matrix, distortion, turn, shift, ideal in (2, K1, D1, np.eye(3), 0, P1), (3, K2, D2, R, T, P2):
        text += (
            f"S_0{n}: 1.28e+03 7.2e+02\nK_0{n}: {numbers(matrix)}\nD_0{n}: {numbers(distortion)}\n"
            f"R_0{n}: {numbers(turn)}\nT_0{n}: {numbers(turn @ origin + shift)}\nS_rect_0{n}: {rectified_size}\n"
            f"P_rect_0{n}: {numbers(ideal + np.c_[np.zeros((3, 3)), ideal[:, :3] @ origin])}\n"
        )
    return text


def middlebury():
    first, second = ("; ".join(map(numbers, ideal[:, :3])) for ideal in (P1, P2 + GAP))
    return f"cam0=[{first}]\ncam1=[{second}]\ndoffs=30\nbaseline={1000 * np.linalg.norm(T)}\nwidth=1280\nheight=720\n"


def raw_pixels():
    return [
        cv2.projectPoints(POINTS, turn, shift, matrix, distortion)[0].reshape(-1, 2)
        for turn, shift, matrix, distortion in ((np.zeros(3), np.zeros(3), K1, D1), (TURN, T, K2, D2))
    ]


def ideal_pixels(gap=0):
    return [cv2.perspectiveTransform((POINTS @ R1.T)[None], ideal)[0] for ideal in (P1, P2 + gap)]


RAW, IDEAL, IDEAL_WITH_GAP = raw_pixels(), ideal_pixels(), ideal_pixels(GAP)
Q_WITH_GAP = Q + np.diag([0, 0, 0, 30 * Q[3, 2]])
FORMATS = {
    "opencv-yaml": (RAW, opencv(".yml")),
    "opencv-xml-in-mm": (RAW, opencv(".xml", 1000)),
    "opencv-json-in-cm": (RAW, opencv(".json", 100).replace("{", '{"unit": "cm",', 1)),
    "opencv-rows-first": (
        RAW,
        storage(".json", image_size=np.array([720.0, 1280]), K1=K1, D1=D1, K2=K2, D2=D2, R=R, T=T),
    ),
    "opencv-two-files": (
        RAW,
        storage(".yml", R=R, T=T, R1=R1, P1=P1, P2=P2, Q=Q),
        storage(".yml", width=1280, height=720, M1=K1, D1=D1, M2=K2, D2=D2),
    ),
    "opencv-other-names": (
        RAW,
        storage(
            ".xml", cameraMatrixL=K1, distL=D1, cameraMatrixR=K2, distR=D2, R=TURN, T=T, size=np.array(SIZE, float)
        ),
    ),
    "opencv-q-alone": (IDEAL_WITH_GAP, storage(".yml", width=1280, height=720, Q=Q_WITH_GAP)),
    "ros": (RAW, ros(K1, D1, R1, P1), ros(K2, D2, R2, P2)),
    "ros-right-first": (RAW, ros(K2, D2, R2, P2), ros(K1, D1, R1, P1)),
    "ros-message": (RAW, ros_message(K1, D1, R1, P1), ros_message(K2, D2, R2, P2)),
    "ros-rectified": (IDEAL_WITH_GAP, *(ros(ideal[:, :3], 0 * D1, np.eye(3), ideal) for ideal in (P1, P2 + GAP))),
    "ros-ost": (RAW, ost("left", K1, D1, R1, P1) + ost("right", K2, D2, R2, P2)),
    "ros-ost-two-files": (RAW, ost("eye", K2, D2, R2, P2), ost("eye", K1, D1, R1, P1)),
    "kalibr-imu-to-camera": (RAW, kalibr_with_imu("T_cam_imu", np.linalg.inv(TO_BODY))),
    "kalibr-camera-to-imu": (RAW, kalibr_with_imu("T_imu_cam", TO_BODY)),
    "euroc": (RAW, euroc(K1, D1, TO_BODY[0]), euroc(K2, D2, TO_BODY[1])),
    "euroc-right-first": (RAW, euroc(K2, D2, TO_BODY[1]), euroc(K1, D1, TO_BODY[0])),
    "zed-with-disto": (RAW, re.sub("k1=.*", "k1=0.3", zed()) + zed_disto(D1, D2)),
    "kalibr": (RAW, kalibr()),
    "kalibr-right-first": (RAW, kalibr(((K2, D2), (K1, D1)), R.T, -R.T @ T)),
    "depthai": (RAW, depthai()),
    "zed": (RAW, zed()),
    "kitti-unrectified": (RAW, kitti_raw()),
    "kitti-rectified": (IDEAL, kitti_raw("1280 720").replace("1.28e+03 7.2e+02", "1392 512")),
    "kitti-odometry": (IDEAL, f"P0: {numbers(P1)}\nP1: {numbers(P2)}\nTr: {numbers(np.eye(3, 4))}\n"),
    "middlebury": (IDEAL_WITH_GAP, middlebury()),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("étalonnage 标定")

    def load(*texts, **hints):
        paths = [folder / f"{number}.txt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return load_calibration(*paths, **hints)

    return load


def measured(calibration, pixels, width):
    """Rows and depths of dots drawn at `pixels`, in a video of this width, after rectifying."""
    shrink = width / SIZE[0]
    rows, cols = np.mgrid[: round(SIZE[1] * shrink), :width]
    geometry = Geometry(rows.shape, calibration=calibration, working_width=400)
    places = []
    for view, dots in zip(("left", "right"), pixels, strict=True):
        image = np.zeros((*rows.shape, len(dots)), np.uint16)  # a channel for each dot
        for channel, (x, y) in enumerate((dots + 0.5) * shrink - 0.5):
            near = np.s_[round(y) - 20 : round(y) + 20, round(x) - 20 : round(x) + 20]
            image[..., channel][near] = 60000 * np.exp(-((cols[near] - x) ** 2 + (rows[near] - y) ** 2) / 40)
        moments = map(cv2.moments, cv2.split(geometry.to_working(image, view)))
        places.append(np.array([[each["m10"] / each["m00"], each["m01"] / each["m00"]] for each in moments]))
    disparity, drop = (places[0] - places[1]).T
    return drop, geometry.metres(disparity)


@pytest.mark.parametrize("width", [1280, 640])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_lines_rows_up_and_gives_metres(load, name, width):
    pixels, *texts = FORMATS[name]
    drop, depth = measured(load(*texts, size=SIZE if name == "kitti-odometry" else None), pixels, width)
    assert np.abs(drop).max() < 0.06
    assert depth == pytest.approx((POINTS @ R1.T)[:, 2], rel=0.006)


BEND = np.array([-0.02, 0.04, -0.03, 0.005])
FISHEYES = {
    "kalibr": kalibr(((K1, BEND), (K2, BEND)), model="equidistant"),
    "ost": ost("left", K1, BEND, R1, P1) + ost("right", K2, BEND, R2, P2),
    "zed": zed() + zed_disto(BEND, BEND, names=("k1", "k2", "k3", "k4")),
    "zed-with-k4": re.sub(r"k1=.*\n.*\n.*\n.*\n", "k1=-0.02\nk2=0.04\nk3=-0.03\nk4=0.005\n", zed()),
    "stereolabs": storage(
        ".yml", Size=np.array(SIZE, float), K_LEFT=K1, K_RIGHT=K2, D_LEFT_FE=BEND, D_RIGHT_FE=BEND, R=TURN, T=T
    ),
}


@pytest.mark.parametrize("name", FISHEYES)
def test_fisheye_lenses(load, name):
    pixels = [
        cv2.fisheye.projectPoints(POINTS[None], turn, shift, matrix, BEND)[0][0]
        for turn, shift, matrix in ((np.zeros(3), np.zeros(3), K1), (TURN, T, K2))
    ]
    drop, depth = measured(load(FISHEYES[name]), pixels, 1280)
    assert np.abs(drop).max() < 0.06
    assert depth == pytest.approx((POINTS @ R1.T)[:, 2], rel=0.01)


@pytest.mark.parametrize("name", FORMATS)
def test_files_as_windows_saves_them_read_the_same_and_survive_json(load, name):
    texts = FORMATS[name][1:]
    clean = load(*texts)
    assert load(*("\ufeff\r\n" + text.replace("\n", " \t\r\n") + "\r\n" for text in texts)) == clean
    assert Calibration.from_dict(json.loads(json.dumps(clean.to_dict()))).to_dict() == clean.to_dict()


@pytest.mark.parametrize("text", [zed(), middlebury(), kitti_raw()], ids=["zed", "middlebury", "kitti"])
def test_stray_spaces_in_lines_of_names_and_values(load, text):
    lines = (" " * (number % 3) + line.replace("=", " =  ") for number, line in enumerate(text.splitlines()))
    assert load("\n".join(lines)) == load(text)


def test_quotes_no_break_spaces_and_whole_numbers_with_a_point(load):
    assert load(re.sub("=(.*)", r'="\1"', zed())) == load(zed())
    assert load(kalibr().replace(": ", ":\N{NO-BREAK SPACE}")) == load(kalibr())
    assert load(json.dumps(json.loads(depthai(), parse_int=float))) == load(depthai())


def test_a_unit_is_not_guessed_where_it_may_be_chessboard_squares(load):
    squares = opencv(".yml", 40)
    assert load(squares).baseline is None
    assert Geometry(SIZE[::-1], calibration=load(squares)).metres(10) is None
    assert load(squares, unit=0.025).baseline == pytest.approx(np.linalg.norm(T))
    assert load(squares, unit="cm").baseline == pytest.approx(0.4 * np.linalg.norm(T))


def test_a_size_can_be_given_or_overruled(load):
    sizeless = storage(".yml", M1=K1, D1=D1, M2=K2, D2=D2, R=R, T=T)
    assert (load(sizeless).sizes, load(sizeless).size) == ([], SIZE)
    assert load(sizeless).for_shape((180, 320)).left.fx == pytest.approx(175)
    assert Geometry((180, 320), calibration=load(sizeless)).metres(10) is None
    for text in sizeless, opencv(".yml"):
        assert load(text, size=(1344, 756)).for_shape((378, 672)).left.fx == pytest.approx(350)


def test_the_rational_terms_of_a_zed(load):
    lens = (13.9, -9.6, 5e-5, -6e-5, 1.4, 14.3, -9.5, 1.2)
    assert load(zed() + zed_disto(lens, lens)).modes[0].right.distortion == lens


def test_an_npz_is_read_without_its_pickles(load, tmp_path):
    path = tmp_path / "rig.npz"
    matrices = {"mtxL": K1, "distL": D1[None], "mtxR": K2, "distR": D2[None], "R": R, "T": T[:, None]}
    np.savez(path, **matrices, image_size=SIZE, corners=np.array([{}, []], object), map1=np.zeros((720, 1280)))
    assert load_calibration(path) == load(opencv(".yml"))
    np.savez(path, **matrices)
    path.write_bytes(path.read_bytes().replace(K1.tobytes(), K2.tobytes()))
    with pytest.raises(InputError, match="damaged"):
        load_calibration(path)
    np.savez(path, leftMapX=np.zeros((720, 1280)), leftMapY=np.zeros((720, 1280)))
    with pytest.raises(InputError, match="holds remap tables"):
        load_calibration(path)
    path.write_bytes(pickle.dumps(matrices))
    with pytest.raises(InputError, match="is a pickle"):
        load_calibration(path)


def test_camera_info_messages_give_what_their_files_give(load):
    messages = [
        {"header": {"frame_id": "eye"}, "width": 1280, "height": 720, "distortion_model": "plumb_bob"}
        | {"k": matrix.ravel(), "d": tuple(distortion), "r": turn.ravel().tolist(), "p": ideal.ravel()}
        for matrix, distortion, turn, ideal in ((K1, D1, R1, P1), (K2, D2, R2, P2))
    ]
    calibration = calibration_from_camera_info(*messages)
    assert calibration == load(*FORMATS["ros"][1:])
    assert (calibration.sizes, calibration.baseline) == ([SIZE], pytest.approx(np.linalg.norm(T)))


def test_another_pair_of_cameras_can_be_chosen(load):
    assert load(depthai(), cameras=(1, 0)).modes[0].baseline == pytest.approx(0.05)


def test_a_calibration_of_another_aspect_is_refused(load):
    with pytest.raises(InputError, match=r"for 1280x720 frames.*640x480"):
        Geometry((480, 640), calibration=load(opencv(".yml")))


REFUSED = {
    "'omni' is not supported": [kalibr(projection="omni")],
    "'ds' is not supported": [kalibr(projection="ds")],
    "'fov' is not supported": [kalibr(model="fov")],
    "'equirectangular' is not supported": [depthai(kind=2)],
    "'double_sphere' is not supported": [ros(K1, D1, R1, P1, "double_sphere"), ros(K2, D2, R2, P2)],
    "vertical rig": [kalibr(shift=T[[1, 0, 2]])],
    "pass the left and the right file": [ros(K1, D1, R1, P1)],
    "no distance apart": [ros(K1, D1, R1, P1), ros(K2, D2, R2, P1)],
    "extrinsics are in a second file": [storage(".yml", M1=K1, D1=D1, M2=K2, D2=D2)],
    "intrinsics are in a second file": [storage(".yml", R=R, T=T, P1=P1, P2=P2)],
    "both files give": [opencv(".yml"), opencv(".yml", 1000)],
    "transposed": [storage(".yml", M1=K1.T, D1=D1, M2=K2.T, D2=D2, R=R, T=T)],
    "not a rotation": [kalibr(turn=2 * R)],
    "Baseline in STEREO holds '120,5'": [zed().replace("=120", "=120,5")],
    "fx is missing in LEFT_CAM_FHD": [zed().replace("fx=", "f=")],
    "CV_HD is missing": [zed().replace("CV_HD", "#")],
    "is empty": [" \n"],
    "line 3 is not YAML": [kalibr().replace("  distortion_model", "\tdistortion_model")],
    "holds 'nan'": [middlebury().replace("doffs=30", "doffs=nan")],
    "no stereo calibration": ["name: value\n"],
    "cannot be parsed": [depthai()[:500]],
    "pass those of cam0 and cam1": [euroc(K1, D1, TO_BODY[0])],
    "ORB-SLAM settings": ["%YAML:1.0\nCamera.fx: 435.2\nCamera.bf:47.9\nLEFT.D: !!opencv-matrix\n  data:[0, 1]\n"],
    "remap tables": [storage(".xml", stereoMapL_x=np.zeros((600, 800, 2), np.int16))],
    "UTF-8 text": ["a\0b\0"],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_used_is_refused_by_name(load, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(*REFUSED[cause])
    assert "0.txt" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "name", ["opencv-yaml", "opencv-xml-in-mm", "ros", "ros-ost", "kalibr", "euroc", "depthai", "zed", "middlebury"]
)
@given(place=st.floats(0, 1), cut=st.integers(0, 40), junk=st.sampled_from(["", "0", "-", "e9", "[", "\n", ":", "x"]))
def test_a_damaged_file_gives_a_rig_or_an_input_error(load, name, place, cut, junk):
    first, *others = FORMATS[name][1:]
    at = round(place * len(first))
    try:
        geometry = Geometry((36, 64), calibration=load(first[:at] + junk + first[at + cut :], *others))
    except InputError:
        return
    assert geometry.to_working(np.zeros((36, 64), np.uint8), "right").shape == geometry.shape


@pytest.mark.parametrize(
    ("pattern", "shape", "baseline", "focal"),
    [
        ("calibration/opencv-yaml/*", (360, 640), 0.050587, 351.70),
        ("calibration/ros-camera-info/*", (480, 640), 0.047335, 742.86),
        ("calibration/reported/rows-first.json", (240, 320), 0.062730, 208.90),
        ("calibration/reported/kalibr*", (480, 752), 0.110078, 458.65),
        ("calibration/reported/tutorial.npz", (480, 640), 0.063323, 940.96),
        ("calibration/reported/ost.txt", (480, 640), 0.089804, 763.71),
        ("calibration/reported/fisheye.yml", (600, 960), 0.109961, 227.51),
        ("calibration/reported/zed2*", (720, 1280), 0.120023, 536.79),
        ("calibration/zed/*", (376, 672), 0.12, 350.18),
        ("stereo-video/overhead-people/*.json", (400, 640), 0.073808, 404.14),
        ("middlebury/trainingQ/Piano/calib.txt", (481, 707), 0.178089, 713.19),
    ],
)
def test_real_files(data, pattern, shape, baseline, focal):
    mode = load_calibration(*data.glob(pattern)).for_shape(shape)
    assert (mode.baseline, mode.left.fx) == pytest.approx((baseline, focal), rel=1e-4)
