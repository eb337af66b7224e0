import cv2
import numpy as np
import pytest


class Flatland:
    """A textured wall, a rectangle in front of it, and camera noise: a stereo scene that takes no time to make."""

    size = 96, 128
    box = np.s_[28:72, 48:84]

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.wall = self.texture((110, 130, 100), (96, 160))
        self.cloth = self.texture((60, 70, 180), (96, 160)) * np.where(np.arange(160) % 8 < 4, 1, 0.55)[:, None]

    def texture(self, color, size):
        grain = cv2.GaussianBlur(self.rng.normal(0, 50, size), (0, 0), 1.0)
        return np.clip(np.array(color) * (1 + grain[..., None] / 100), 0, 255)

    def view(self, box=None, *, right=False, gain=1.0):
        image = self.wall[:, 4 * right :][:, :128].copy()
        if box is not None:
            rows, cols = box
            image[rows, cols.start - 12 * right : cols.stop - 12 * right] = self.cloth[rows, : cols.stop - cols.start]
        return np.clip(image * gain + self.rng.normal(0, 1.5, image.shape), 0, 255).astype(np.uint8)

    def pair(self, box=None, **options):
        return self.view(box, **options), self.view(box, right=True, **options)

    def mask(self, box=None):
        mask = np.zeros(self.size, np.uint8)
        mask[box or self.box] = 255
        return mask

    def walk(self):
        """Twelve empty pairs, then twelve in which the rectangle crosses."""
        boxes = [None] * 12 + [np.s_[28:72, x : x + 30] for x in range(20, 92, 6)]
        return [self.pair(box) for box in boxes]


@pytest.fixture
def flatland():
    return Flatland()


@pytest.fixture(scope="session")
def f_measure():
    """The F-measure of masks against their truths, with counts summed over all of them."""

    def score(masks, truths):
        found, true = np.asarray(masks) == 255, np.asarray(truths) == 255
        return 2 * (found & true).sum() / (found.sum() + true.sum())

    return score
