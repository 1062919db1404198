"""Search files, recipe files and `--set`, validated."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from landrace.recipes.families import FAMILIES
from landrace.recipes.genome import GENES, tidy_rule
from landrace.recipes.presets import PRESETS, baseline
from landrace.recipes.recipe import (
    FORMAT_1_DATA,
    RECIPE_FORMAT,
    SHARED_BY_MEMBERS,
    DataOptions,
    Precision,
    Recipe,
)
from landrace.search.chooser import STRATEGIES
from landrace.util.errors import InputError, check_format, suggest
from landrace.util.units import (
    BYTE_UNITS,
    COUNT_UNITS,
    MILLISECOND_UNITS,
    Budget,
    parse_duration,
    parse_quantity,
)
from landrace.util.yamlfile import flatten, parse_yaml, read_yaml

SEARCH_FORMAT = 1
Model = TypeVar("Model")
Changes = Mapping[str, Any]
"""Values by key, such as `epochs` or `mlflow.experiment`."""


def _quantity(units: dict[str, float], example: str) -> BeforeValidator:
    return BeforeValidator(partial(parse_quantity, units=units, example=example))


def _strategy(name: str) -> str:
    if name not in STRATEGIES:
        raise InputError(f"there is no strategy {name}. {suggest(name, STRATEGIES)}")
    return name


def _price(value: object) -> object:
    return value.strip(" $€£¥₹") if isinstance(value, str) else value


def _gene_rules(rules: dict[str, Any]) -> dict[str, Any]:
    return {name: tidy_rule(name, rule) for name, rule in rules.items()}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Tracking(_Section):
    """The `mlflow:` section."""

    experiment: str | None = None
    model_name: Annotated[str, Field(pattern=r"^[^/:%@]+$")] | None = None
    tags: dict[Annotated[str, Field(pattern=r"^\w[\w .\-]*$")], str] = {}
    register_models: bool = Field(default=True, alias="register")
    photographs: bool = False
    """Whether the report that goes to a server may hold photographs and file names."""


class Operation(_Section):
    """How a run is carried out. These may change when it resumes."""

    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    gpus: Annotated[int, Field(ge=0, le=4096)] | None = None
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    address: str | None = None
    checkpoint_limit: Annotated[float, _quantity(BYTE_UNITS, "20GB")] = 20e9
    hang_seconds: float = Field(default=900, gt=0)
    gpu_price: Annotated[float, BeforeValidator(_price), Field(gt=0, lt=1e6)] | None = None
    """For an hour of one GPU, in any currency."""
    mlflow: Tracking = Tracking()


class Spending(Operation):
    """When a search ends. These too may change when it resumes."""

    budget: Annotated[Budget, BeforeValidator(lambda text: Budget.parse(str(text)))] | None = None
    target_score: Annotated[float, Field(allow_inf_nan=False)] | None = None
    patience: Annotated[float, BeforeValidator(parse_duration)] | None = None
    """The seconds without a better score after which it ends."""


class TuneSettings(Spending):
    """Of `landrace tune`. A resumed run keeps its own value of one that is not given."""

    strategy: Annotated[str, AfterValidator(_strategy)] = "evolution"
    seed: int = 0
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 1


class DataSettings(_Section):
    """How DATA is read and split."""

    split_seed: int = 0
    data: DataOptions = DataOptions()


class SearchSettings(Spending, DataSettings):
    """A search file. `landrace init` prints one that explains each setting."""

    target_score: Annotated[float, Field(gt=0, le=1)] | None = None
    strategy: Annotated[str, AfterValidator(_strategy)] = "evolution"
    seed: int = 0
    score: Literal["macro_f1", "accuracy", "kappa"] = "macro_f1"
    epochs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    pretrained: bool = True
    precision: Precision = "auto"
    with_papers: bool = False
    aspect_ratio: Annotated[float, Field(ge=0.125, le=8)] | None = None
    max_parameters: Annotated[float, _quantity(COUNT_UNITS, "3M")] | None = None
    max_macs: Annotated[float, _quantity(COUNT_UNITS, "500M")] | None = None
    max_latency: Annotated[float, _quantity(MILLISECOND_UNITS, "20ms")] | None = None
    minimize: Literal["parameters", "macs", "latency"] | None = None
    warm_start: str | None = None
    genes: Annotated[dict[str, Any], AfterValidator(_gene_rules)] = {}

    @model_validator(mode="after")
    def _kappa_needs_an_order(self) -> "SearchSettings":
        if self.score == "kappa" and not self.data.ordered:
            vars(self)["data"] = replace(self.data, ordered=True)
        return self

    def identity(self) -> dict[str, Any]:
        """The settings that a resumed search must repeat."""
        return self.model_dump(mode="json", exclude={*Spending.model_fields})

    def given(self) -> list[str]:
        """The dotted names of those that the user set to something other than the default."""
        defaults = flatten(SearchSettings().identity())
        return [
            key for key, value in flatten(self.identity()).items() if value != defaults.get(key)
        ]

    @property
    def limits_size(self) -> bool:
        return any((self.max_parameters, self.max_macs, self.max_latency, self.minimize))

    @property
    def needs_latency(self) -> bool:
        return self.max_latency is not None or self.minimize == "latency"


def _names(*classes: Any) -> set[str]:
    return {field.name for kind in classes for field in fields(kind)}


_WORD_KEYS = (
    "strategy score precision minimize family block activation optimizer loss balance".split()
)
_TRACKING_KEYS = ("experiment", "model_name", "tags", "register", "photographs")
_DATA_KEYS = dict.fromkeys(_names(DataOptions), "data")
_NETWORK_KEYS = dict.fromkeys(_names(*(family.spec for family in FAMILIES.values())), "network")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The KEY=VALUE texts of `--set`."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set takes KEY=VALUE, such as --set epochs=10, not {assignment}.")
        is_text = (
            key.endswith(("_column", "_pattern", "_from", "_folder")) and key != "starts_from"
        ) or key.startswith("mlflow.")
        changes[key] = text if is_text else parse_yaml(text, f"--set {key}")
    return changes


def _set_values(content: Mapping[str, Any]) -> dict[str, Any]:
    """A setting with nothing after its colon is not set, and `Adam` is `adam`."""
    tidy: dict[str, Any] = {}
    for key, value in content.items():
        if isinstance(value, Mapping):
            tidy[key] = value if key == "tags" else _set_values(value)
        elif value is not None:
            tidy[key] = value.lower() if key in _WORD_KEYS and isinstance(value, str) else value
    return tidy


def _changed(content: Changes, changes: Changes, sections: Mapping[str, str]) -> dict[str, Any]:
    """Apply changes. A bare key that belongs in one of the `sections` goes there."""
    merged = _set_values(content)
    for key, value in changes.items():
        path = key.replace("-", "_").split(".") if "tags." not in key else key.split(".", 2)
        path = [sections[path[0]], *path] if path[0] in sections else path
        target = merged
        for name in path[:-1]:
            if not isinstance(target.get(name), dict):
                target[name] = {}
            target = target[name]
        whole_section = isinstance(value, Mapping) and len(path) == 1
        target[path[-1]] = {**target.get(path[-1], {}), **value} if whole_section else value
    return _set_values(merged)


def _validated(kind: type[Model], content: Any, where: object, known: Iterable[str]) -> Model:
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as errors:
        error = errors.errors()[0]
        key = ".".join(str(part) for part in error["loc"] if part != "[key]")
        if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problem = f"there is no setting {key} here. {suggest(key.split('.')[-1], known)}"
        elif error["type"] == "value_error":
            problem = f"{key}: " * bool(key) + str(error["ctx"]["error"])
        elif error["type"] == "missing":
            problem = f"{key} is missing"
        else:
            problem = f"{key} is {str(error['input'])[:60]}. {error['msg']}"
        ending = "" if problem.endswith((".", "?")) else "."
        raise InputError(f"{where}: {problem}{ending}" if where else problem + ending) from None


def search_settings(config: str | Path | None, changes: Changes) -> SearchSettings:
    """A search file, if there is one, with the changes on top."""
    content = read_yaml(Path(config)) if config else {}
    check_format(config, content.pop("format", SEARCH_FORMAT), SEARCH_FORMAT)
    sections = dict.fromkeys(GENES, "genes") | _DATA_KEYS
    known = [*SearchSettings.model_fields, *sections, *_TRACKING_KEYS]
    for key in content.keys() & sections.keys():
        raise InputError(f"{config}: {key} belongs under `{sections[key]}:`, indented.")
    _validated(SearchSettings, _set_values(content), config, known)
    return _validated(SearchSettings, _changed(content, changes, sections), None, known)


def tune_settings(changes: Changes) -> TuneSettings:
    known = [*TuneSettings.model_fields, *_TRACKING_KEYS]
    return _validated(TuneSettings, _changed({}, changes, {}), None, known)


def data_settings(changes: Changes) -> DataSettings:
    known = ["split_seed", *_DATA_KEYS]
    return _validated(DataSettings, _changed({}, changes, _DATA_KEYS), None, known)


def split_operation(changes: Changes) -> tuple[Operation, dict[str, Any]]:
    """The settings of how to run, and the remaining changes, which are the recipe's."""
    own = {k: v for k, v in changes.items() if k.split(".")[0] in Operation.model_fields}
    known = [*Operation.model_fields, *_TRACKING_KEYS]
    operation = _validated(Operation, _changed({}, own, {}), None, known)
    return operation, {key: value for key, value in changes.items() if key not in own}


def load_recipe(source: str | Path, changes: Changes | None = None) -> Recipe:
    """`source` is a preset, a recipe file, a model folder, or the name of a timm model."""
    name, path = str(source), Path(source).expanduser()
    if name in PRESETS:
        content = PRESETS[name].to_dict()
    elif path.exists() or path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        content = read_yaml(path / "recipe.yaml" if path.is_dir() else path)
        if str(content.get("format")) == "1":
            data = content.get("data") or {}
            content |= {
                "format": 2,
                "data": FORMAT_1_DATA | data if isinstance(data, dict) else data,
            }
        check_format(name, content.pop("format", RECIPE_FORMAT), RECIPE_FORMAT)
    else:
        import timm

        if not timm.is_model(name):
            raise InputError(
                f"{name} is not a file, preset or timm model. {suggest(name, PRESETS)}"
            )
        content = baseline(name).to_dict()
    return _recipe(name, content, changes or {})


def _ensemble(name: str, content: dict[str, Any], changes: Changes) -> Recipe:
    """What its members share is given once, and a change goes to each of them."""
    shared = {key: content[key] for key in SHARED_BY_MEMBERS if key in content}
    known = {"network", "members", "epochs", *SHARED_BY_MEMBERS}
    for key in sorted(content.keys() - known):
        raise InputError(f"{name}: an ensemble has no {key} of its own. Give it for each member.")
    listed = content["members"]
    if not isinstance(listed, list) or not all(isinstance(member, dict) for member in listed):
        raise InputError(f"{name}: members must be a list of recipes.")
    members = [_recipe(f"{name}, member {n}", shared | m, changes) for n, m in enumerate(listed, 1)]
    try:
        return Recipe.ensemble_of(members)
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None


def _recipe(name: str, content: dict[str, Any], changes: Changes) -> Recipe:
    if content.get("members"):
        return _ensemble(name, content, changes)
    content = _changed(content, changes, _NETWORK_KEYS | _DATA_KEYS)
    network = content.get("network")
    if not isinstance(network, dict) or str(network.get("family")) not in FAMILIES:
        raise InputError(f"{name} needs a `network:` whose family is one of {', '.join(FAMILIES)}.")
    kind = FAMILIES[network["family"]].spec
    content["network"] = _validated(kind, network, f"{name}, network", _names(kind))
    return _validated(Recipe, content, name, _names(Recipe, DataOptions, kind))
