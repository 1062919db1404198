"""Arguments that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="Class folders, a table, an archive, parquet, or a YAML description."
    ),
]
RunFolder = Annotated[str, Argument(metavar="RUN", help="The folder or s3:// address of a run.")]
ModelFolder = Annotated[str, Argument(metavar="MODEL", help="A folder from `export` or `train`.")]
RecipeName = Annotated[
    str,
    Argument(metavar="RECIPE", help="A recipe file, a preset such as resnet197, or a timm model."),
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Seed = Annotated[int | None, Option(help="Seeds the training. It never moves the split.")]
Workers = Annotated[
    int | None, Option(help="Workers. By default one for each GPU, or by the cores.")
]
Gpus = Annotated[int | None, Option(help="GPUs to use; 0 for none. By default all.")]
Address = Annotated[
    str | None, Option(help="From one of its nodes, join this Ray cluster: HOST:PORT, or auto.")
]
Budget = Annotated[str | None, Option(help="Such as 15m, 2h, 20gpuh or 300epochs. By default 30m.")]
Strategy = Annotated[str | None, Option(help="evolution (default), tpe, nevergrad or random.")]
TargetScore = Annotated[
    str | None, Option(metavar="SCORE", help="End once a finished candidate validates this well.")
]
Patience = Annotated[
    str | None, Option(metavar="TIME", help="End once the best score has not risen for this long.")
]
GpuPrice = Annotated[
    str | None, Option(metavar="PRICE", help="Of one GPU for an hour, to show what a run costs.")
]


def changes_from(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The settings of `--set` and of the flags that were given. A flag wins over `--set`."""
    from landrace.config import parse_assignments

    given = {name: value for name, value in flags.items() if value is not None}
    return parse_assignments(assignments or []) | given
