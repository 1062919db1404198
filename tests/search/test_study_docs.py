"""The example in the manual."""

from tests.support.commands import example


def test_the_studys_example_runs(capsys):
    names = {}
    exec(example("study.md", "study.ask"), names)
    assert names["study"].done and names["study"].best.score > -0.2
