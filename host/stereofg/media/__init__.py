"""Files in and out: videos, folders of images, masks, disparity maps and pictures for people to look at."""

from stereofg.media.folders import list_images
from stereofg.media.outputs import LineWriter, MaskFolder, check_outputs
from stereofg.media.pictures import Display, disparity_picture, overlay
from stereofg.media.recording import Recording, split_views
from stereofg.media.stills import read_disparity, read_image, write_disparity, write_image
from stereofg.media.video_writer import VideoWriter

__all__ = [
    "Display",
    "LineWriter",
    "MaskFolder",
    "Recording",
    "VideoWriter",
    "check_outputs",
    "disparity_picture",
    "list_images",
    "overlay",
    "read_disparity",
    "read_image",
    "split_views",
    "write_disparity",
    "write_image",
]
