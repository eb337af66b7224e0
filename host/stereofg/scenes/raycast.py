"""The two kernels of the renderer: solids into a depth buffer, then light onto it."""

import math
from typing import Any, NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array
from stereofg.scenes.solids import ROOM

_NEAR = 0.1  # metres
_SHARP_AT = 5.0  # a texel covers one pixel at this distance, so textures neither alias nor blur at any frame size
_FLOOR_STRETCH = 0.35  # seen at a grazing angle, the floor needs longer texels


class Camera(NamedTuple):
    x: float
    y: float
    z: float
    pitch: float  # radians below level
    focal: float
    column: float  # the principal point
    row: float


class Surfaces(NamedTuple):
    """What each pixel of one view shows, before it is lit."""

    depth: Array
    color: Array
    facing: Array  # cosine of the angle to the sun, or 0
    label: Array

    @classmethod
    def empty(cls, width: int, height: int) -> "Surfaces":
        shape = height, width
        planes = np.zeros((*shape, 3), np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.uint16)
        return cls(np.full(shape, np.inf, np.float32), *planes)

    def copy(self) -> "Surfaces":
        return Surfaces(*(plane.copy() for plane in self))


@inlined
def _span(offset: float, reach: float, near: float, far: float, focal: float, centre: float, size: int) -> Any:
    """The pixels along one axis that a solid's bounding box can cover."""
    low = min((offset - reach) / near, (offset - reach) / far) * focal + centre
    high = max((offset + reach) / near, (offset + reach) / far) * focal + centre
    return max(0, math.ceil(low)), min(size, math.floor(high) + 1)


@inlined
def _hit(box: bool, ox: float, oy: float, oz: float, dx: float, dy: float, dz: float) -> Any:
    """Where a ray enters the unit cube or sphere, and the normal there. A miss is at infinity."""
    if box:
        tx, ty, tz = -ox / dx - abs(1 / dx), -oy / dy - abs(1 / dy), -oz / dz - abs(1 / dz)
        t = max(tx, ty, tz)
        if t <= min(tx + abs(2 / dx), ty + abs(2 / dy), tz + abs(2 / dz)):
            return t, -dx * (t == tx), -dy * (t == ty), -dz * (t == tz)
    else:
        a, b = dx * dx + dy * dy + dz * dz, ox * dx + oy * dy + oz * dz
        discriminant = b * b - a * (ox * ox + oy * oy + oz * oz - 1)
        if discriminant >= 0:
            t = (-b - math.sqrt(discriminant)) / a
            return t, ox + t * dx, oy + t * dy, oz + t * dz
    return math.inf, 0.0, 0.0, 0.0


@kernel
def draw(solids: Array, textures: Array, camera: Camera, sun: Any, surfaces: Surfaces) -> None:
    """Add the rows of `solids.pack` to `surfaces`. A ray's parameter is depth along the optical axis."""
    depth, color, facing, label = surfaces
    texels, wrap = camera.focal / _SHARP_AT, textures.shape[1] - 1
    level, down = math.cos(camera.pitch), math.sin(camera.pitch)
    stretch = _FLOOR_STRETCH + (1 - _FLOOR_STRETCH) * down
    for number in range(len(solids)):
        s = solids[number]
        x, y, z, rx, ry, rz = s[0] - camera.x, s[1] - camera.y, s[2] - camera.z, s[3], s[4], s[5]
        cos, sin, box, texture = math.cos(s[6]), math.sin(s[6]), s[7] > 0, textures[int(s[13])]
        wide, tall = abs(rx * cos) + abs(ry * sin), abs(rx * sin) + abs(ry * cos)
        ahead, deep = z * level - y * down, rz * level + tall * down
        below, high = -y * level - z * down, tall * level + rz * down
        near, far = max(ahead - deep, _NEAR), max(ahead + deep, _NEAR)
        left, right = _span(x, wide, near, far, camera.focal, camera.column, depth.shape[1])
        top, bottom = _span(below, high, near, far, camera.focal, camera.row, depth.shape[0])
        ox, oy, oz = -(x * cos + y * sin) / rx, (x * sin - y * cos) / ry, -z / rz
        for row in range(top, bottom):
            for col in range(left, right):
                # The nudge keeps a ray from lying exactly in the plane of a face.
                ex, up = (col - camera.column + 1e-6) / camera.focal, (camera.row - row + 1e-6) / camera.focal
                ey, ez = up * level - down, up * down + level
                dx, dy, dz = (ex * cos + ey * sin) / rx, (ey * cos - ex * sin) / ry, ez / rz
                t, nx, ny, nz = _hit(box, ox, oy, oz, dx, dy, dz)
                if not _NEAR < t < depth[row, col]:
                    continue
                u, v, w = (ox + t * dx) * rx, (oy + t * dy) * ry, t * ez - z
                if not box:
                    v = v * level + w * down  # the texture faces the camera
                elif nx != 0:
                    u = w * stretch
                elif ny != 0:
                    v = w * stretch
                u, v = u * texels + 97.3 * s[14], v * texels + 57.7 * s[14]
                i, j = math.floor(v), math.floor(u)
                for c in range(3):
                    a, b = texture[i & wrap, j & wrap, c], texture[i & wrap, (j + 1) & wrap, c]
                    d, e = texture[(i + 1) & wrap, j & wrap, c], texture[(i + 1) & wrap, (j + 1) & wrap, c]
                    upper, lower = a + (b - a) * (u - j), d + (e - d) * (u - j)
                    color[row, col, c] = s[9 + c] * (1 + s[12] * (upper + (lower - upper) * (v - i)))
                nx, ny, nz = nx / rx, ny / ry, nz / rz
                cosine = (nx * cos - ny * sin) * sun[0] + (nx * sin + ny * cos) * sun[1] + nz * sun[2]
                facing[row, col] = max(0.0, cosine / math.sqrt(nx * nx + ny * ny + nz * nz))
                depth[row, col], label[row, col] = t, s[8]


@kernel
def shade(
    surfaces: Surfaces, camera: Camera, levels: Any, onto_map: Array, maps: Any, lamps: Array, out: Array, lost: Array
) -> None:
    """Light `surfaces` into `out`, and put the share of light that foreground takes from each pixel in `lost`.

    `levels` is the ambient and the direct light. `onto_map` takes a point along the sun's rays to a cell of the two
    `maps`, which hold how far (0 to 255) foreground and the canopy hide the sun. A row of `lamps` is a position, a
    reach and a BGR strength.
    """
    depth, color, facing, label = surfaces
    (ambient, direct), (cast, canopy) = levels, maps
    last, step, m = cast.shape[0] - 1, 1 / camera.focal, onto_map
    level, down = math.cos(camera.pitch), math.sin(camera.pitch)
    for row in range(depth.shape[0]):
        for col in range(depth.shape[1]):
            t, up = depth[row, col], (camera.row - row) * step
            x = camera.x + (col - camera.column) * step * t
            y, z = camera.y + (up * level - down) * t, camera.z + (up * down + level) * t
            j = min(max(int(m[0, 0] * x + m[0, 1] * y + m[0, 3]), 0), last)
            i = min(max(int(m[1, 1] * y + m[1, 2] * z + m[1, 3]), 0), last)
            sunlight = direct * facing[row, col] * (255 - canopy[i, j]) * (1 / 255)
            taken = sunlight * cast[i, j] * (1 / 255) if label[row, col] == ROOM else 0.0
            lost[row, col] = taken / (ambient + sunlight) if taken else 0.0
            blue = green = red = ambient + sunlight - taken
            for k in range(len(lamps)):
                distance = (x - lamps[k, 0]) ** 2 + (y - lamps[k, 1]) ** 2 + (z - lamps[k, 2]) ** 2
                glow = 1 / (1 + distance / lamps[k, 3] ** 2)
                blue, green, red = blue + glow * lamps[k, 4], green + glow * lamps[k, 5], red + glow * lamps[k, 6]
            out[row, col, 0] = color[row, col, 0] * blue
            out[row, col, 1] = color[row, col, 1] * green
            out[row, col, 2] = color[row, col, 2] * red
