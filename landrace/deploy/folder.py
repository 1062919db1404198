"""The files of a model folder, and how they are checked when read. None of them is code."""

import json
from dataclasses import dataclass, field
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Annotated, Any

import msgspec

from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import Comparison
from landrace.runs.occasion import NewOccasion
from landrace.runs.records import TestResult
from landrace.runs.seen import Seen
from landrace.util.errors import InputError, check_format

MODEL_FORMAT = 2
RECIPE, WEIGHTS, INFO, SEEN = "recipe.yaml", "weights.safetensors", "model.json", "seen.json"
ONNX, ONNX_INT8, CARD = "model.onnx", "model.int8.onnx", "README.md"
FAMILIARITY, TIMM_CONFIG, TIMM_WEIGHTS = (
    "familiarity.safetensors",
    "config.json",
    "model.safetensors",
)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


@dataclass
class Preprocessing:
    """How to turn an image into the network's input."""

    image_size: Annotated[int, msgspec.Meta(ge=32, le=1024)]
    height: int
    width: int
    aspect_ratio: Annotated[float, msgspec.Meta(ge=0.125, le=8)]
    """With `image_size`, this is how the recipe asked for that height and width."""
    resize: str = "the whole upright RGB image, stretched to width and height, bilinear (Pillow)"
    input: str = "float32 from 0 to 1, shaped (batch, 3, height, width)"
    colour_profiles: bool | None = None
    """Whether an image is converted to sRGB by its profile. If None, the recipe says."""


@dataclass
class TrainingData:
    """Which dataset a model was trained on."""

    name: str
    fingerprint: str


@dataclass
class ValidationScores:
    """On the images that chose and calibrated the model."""

    accuracy: float
    macro_f1: float
    loss: float


class OnnxFile(msgspec.Struct, omit_defaults=True):
    """What export measured of an ONNX file."""

    bytes: int
    latency_ms: float | None = None
    checked_images: int | None = None
    largest_difference: float | None = None
    """From PyTorch's probabilities, on the checked images."""
    val_accuracy: float | None = None
    val_images: int | None = None
    float_layers: int | None = None
    """Of an int8 file, those that were left as they were."""


@dataclass
class ModelInfo:
    """`model.json`."""

    format: int
    classes: Annotated[list[str], msgspec.Meta(min_length=2)]
    preprocessing: Preprocessing
    temperature: Annotated[float, msgspec.Meta(gt=0)]
    run: str
    candidate: str
    data: TrainingData
    epochs_trained: int
    validation: ValidationScores
    test: TestResult | None
    versions: dict[str, str]
    checksums: dict[str, str]
    """SHA-256 of the other files, by name. Format 1 has none."""
    onnx: dict[str, OnnxFile] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    earlier: Comparison | None = None
    new_occasion: NewOccasion | None = None
    predicts: str | None = None
    """The column of the table that its labels came from."""
    grades: list[float] | None = None
    """Each class's place on the scale, if the classes are ordered."""
    familiar_images: int | None = None
    """How many validation images it judges familiarity by. None if it cannot tell."""


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Export the model again.")


def file_checksum(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def write_info(info: ModelInfo, folder: Path) -> None:
    """Write `model.json`, with a checksum of every other file in the folder."""
    files = sorted(file for file in folder.iterdir() if file.name != INFO)
    info.checksums = {file.name: file_checksum(file) or "" for file in files}
    (folder / INFO).write_text(json.dumps(msgspec.to_builtins(info), indent=2) + "\n")


def _from_format_1(plain: dict[str, Any]) -> dict[str, Any]:
    """It had no checksums, and its images were square."""
    side = msgspec.convert(plain.get("preprocessing"), dict).get("image_size")
    square = {"image_size": side, "height": side, "width": side, "aspect_ratio": 1.0}
    return plain | {"format": 2, "checksums": {}, "preprocessing": square}


def read_info(folder: Path) -> ModelInfo:
    """A folder's `model.json`, migrated to the current format."""
    if not (folder / INFO).is_file():
        is_a_run = (folder / "journal").is_dir()
        hint = (
            f"Export it first: landrace export {folder} --to DIR"
            if is_a_run
            else f"It has no {INFO}."
        )
        raise InputError(f"{folder} is not a model folder. {hint}")
    try:
        plain = msgspec.json.decode((folder / INFO).read_bytes(), type=dict[str, Any])
        if msgspec.convert(plain.get("format"), int) == 1:
            plain = _from_format_1(plain)
        check_format(folder, plain["format"], MODEL_FORMAT)
        return msgspec.convert(plain, ModelInfo)
    except _UNREADABLE:
        raise damaged(folder / INFO) from None


def read_checked(folder: Path, name: str, info: ModelInfo) -> bytes:
    """A file's content, if it is as it was exported."""
    if not (folder / name).is_file():
        raise damaged(folder / name)
    content = (folder / name).read_bytes()
    if name in info.checksums and checksum(content) != info.checksums[name]:
        raise damaged(folder / name)
    return content


def read_recipe(folder: Path, info: ModelInfo) -> Recipe:
    """The recipe is for people to edit, so the size that the weights need is in `model.json`."""
    from landrace.config import load_recipe

    size, ratio = info.preprocessing.image_size, info.preprocessing.aspect_ratio
    return load_recipe(folder / RECIPE, {"image_size": size, "aspect_ratio": ratio})


def read_seen(folder: Path, info: ModelInfo) -> Seen:
    try:
        return msgspec.json.decode(read_checked(folder, SEEN, info), type=Seen)
    except _UNREADABLE:
        raise damaged(folder / SEEN) from None
