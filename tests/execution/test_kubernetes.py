"""The files for Kubernetes. They have not been run there."""

import os
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from landrace.cli.main import app
from tests.support.commands import ROOT

JOB = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())


def closed(schema):
    """Kubernetes drops a field that it does not know, where JSON Schema would let it pass."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


def test_the_rayjob_passes_kuberays_schema():
    if not (file := os.environ.get("LANDRACE_TEST_RAYJOB_CRD")):
        pytest.skip("LANDRACE_TEST_RAYJOB_CRD is not set to KubeRay's ray.io_rayjobs.yaml")
    versions = yaml.safe_load(Path(file).read_text())["spec"]["versions"]
    schema = closed(next(v for v in versions if v["name"] == "v1")["schema"]["openAPIV3Schema"])
    jsonschema.validate(JOB, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(JOB | {"spec": JOB["spec"] | {"backofLimit": 1}}, schema)


def test_the_rayjob_and_the_image_suit_this_checkout():
    cluster, words = JOB["spec"]["rayClusterSpec"], shlex.split(JOB["spec"]["entrypoint"])
    asked = typer.main.get_command(app).commands[words[1]].make_context("job", words[2:]).params
    assert asked["gpus"] == cluster["workerGroupSpecs"][0]["maxReplicas"]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text()
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    for name in " ".join(copies).split():
        assert (ROOT / name).exists() and f"!{name}\n" in (ROOT / ".dockerignore").read_text()
