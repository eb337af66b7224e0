"""What the user asked of a run. None leaves a value to the run, or to the model file."""

from dataclasses import dataclass
from pathlib import Path

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


@dataclass(frozen=True)
class RigChoices:
    calibration: tuple[Path, ...] = ()
    calibration_unit: str | None = None
    calibration_size: tuple[int, int] | None = None
    calibration_cameras: tuple[int, int] | None = None
    vertical_offset: float | None = None
    working_width: int | None = None
    disparities: int | None = None
    check: bool = True


@dataclass(frozen=True)
class EngineChoices:
    backend: str = "auto"
    aggregation: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class ModelChoices:
    method: str | None = None
    model: Path | None = None
    settings: Path | None = None
    assignments: tuple[str, ...] = ()
    hold: float | None = None
    training_frames: int | None = None
    ignore: Path | None = None
    shadows: bool | None = None


@dataclass(frozen=True)
class OutputChoices:
    masks: Path | None = None
    overlay: Path | None = None
    json: Path | None = None
    cues: Path | None = None
    background: Path | None = None
    background_range: Path | None = None
    save_model: Path | None = None
