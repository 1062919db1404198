import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace.config import load_recipe, parse_assignments, search_settings
from landrace.recipes.genome import GENES, decode, encode, narrowed
from landrace.recipes.presets import PAPERS, PRESETS
from landrace.recipes.recipe import Recipe
from landrace.runs.events import JobStarted, NewTraining
from landrace.runs.journal import Journal
from landrace.runs.records import Role
from landrace.search.space import Space
from landrace.util.errors import InputError
from landrace.util.store import Store
from tests.support.commands import ROOT, cli

SPACE = Space(GENES)
genomes = st.lists(st.floats(0, 1), min_size=len(GENES), max_size=len(GENES)).map(SPACE.decode)


@pytest.mark.parametrize("name", PAPERS)
def test_each_paper_is_a_point_of_the_space(name):
    genome = encode(PAPERS[name])
    assert genome in SPACE
    assert (
        decode(genome, Recipe(PAPERS["resnet197"].network, epochs=PAPERS[name].epochs))
        == PAPERS[name]
    )


@given(genomes)
def test_a_recipe_survives_its_file_and_its_genome(tmp_path_factory, genome):
    recipe = decode(genome, PAPERS["resnet197"])
    path = tmp_path_factory.mktemp("recipe") / "recipe.yaml"
    path.write_text(recipe.to_yaml())
    assert load_recipe(path) == recipe
    journal = Journal(Store(path.parent))
    assert (
        journal.append(JobStarted("c", 1, NewTraining(Role.CANDIDATE, recipe, 0, 0))).new.recipe
        == recipe
    )
    assert recipe.family.screened or encode(recipe) == genome
    assert len(path.read_text().splitlines()) < 30


def test_genes_are_fixed_listed_or_ranged():
    changes = parse_assignments(
        ["optimizer=SGD", "genes.batch_size=[64, 16]", "learning_rate.max=1e-3"]
    )
    genes = narrowed(search_settings(None, changes).genes)
    assert genes["optimizer"].values == ("sgd",)
    assert genes["batch_size"].values == (16, 64)
    assert genes["sgd_learning_rate"].high == genes["learning_rate"].high == 1e-3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bugdet: 1h", "Did you mean budget?"),
        ("image_size: 64", "belongs under `genes:`"),
        ("genes: {optimiser: sgd}", "Did you mean optimizer?"),
        ("genes: {depth3: 49}", "from 1 to 48"),
        ("genes: {depth1: {min: 4, max: 2}}", "above its max"),
        ("genes: {learning_rate: '0,001'}", "needs a number"),
        ("strategy: genetic", "no strategy genetic"),
        ("max_parameters: few", "like 3M"),
        ("data: {group_pattern: '('}", "not a regular expression"),
        ("format: 2", "Upgrade landrace"),
        ("- a list", "name: value"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"s\.yaml.*{re.escape(message)}"):
        search_settings(tmp_path / "s.yaml", {})


def test_the_printed_search_file_holds_the_defaults_and_its_examples_are_valid(tmp_path):
    text = cli("init").stdout
    (tmp_path / "plain.yaml").write_text(text, encoding="utf-16", newline="\r\n")
    assert (
        search_settings(tmp_path / "plain.yaml", {}).identity()
        == search_settings(None, {}).identity()
    )
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", text))
    assert search_settings(tmp_path / "all.yaml", {}).genes.keys() >= {"family", "balance"}


def test_set_reaches_the_network_and_its_ablations():
    recipe = load_recipe(
        "pddnet", parse_assignments(["dense_layers=0", "network.pyramid=false", "epochs=3"])
    )
    assert (recipe.network.dense_layers, recipe.network.pyramid, recipe.epochs) == (0, False, 3)
    with pytest.raises(InputError, match="no setting depths"):
        load_recipe("pddnet", {"depths": [1, 1, 1, 1]})


def test_a_recipe_cannot_name_a_place_to_load_from(tmp_path):
    (tmp_path / "r.yaml").write_text("network: {family: timm, name: 'hf-hub:someone/model'}")
    with pytest.raises(InputError, match="not the name of a timm model"):
        load_recipe(tmp_path / "r.yaml")


def test_the_shipped_files_are_valid():
    for path in (ROOT / "search").glob("*.yaml"):
        assert search_settings(path, {}).budget
    for name in PAPERS:
        assert load_recipe(ROOT / f"models/{name}.yaml").network == PRESETS[name].network
