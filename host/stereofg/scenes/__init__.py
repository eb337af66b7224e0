"""Generated stereo scenes with exact masks and disparities, for the demo, for tests and for benchmarks."""

from stereofg.scenes.actors import Bush, Crate, Figure, Route, Screen
from stereofg.scenes.catalogue import SCENES, scene
from stereofg.scenes.collage import Collage
from stereofg.scenes.dataset import write_dataset
from stereofg.scenes.footage import Footage, Person, Sensor, Shot
from stereofg.scenes.light import GainStep, Lamp, Light
from stereofg.scenes.room import Room
from stereofg.scenes.solids import Material, Mount, Rig
from stereofg.scenes.stage import Scene

__all__ = [
    "SCENES",
    "Bush",
    "Collage",
    "Crate",
    "Figure",
    "Footage",
    "GainStep",
    "Lamp",
    "Light",
    "Material",
    "Mount",
    "Person",
    "Rig",
    "Room",
    "Route",
    "Scene",
    "Screen",
    "Sensor",
    "Shot",
    "scene",
    "write_dataset",
]
