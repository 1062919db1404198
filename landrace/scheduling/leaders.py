"""Which candidates deserve a long fine-tune, from what the screening and evolution have found."""

import math
from typing import NamedTuple

from landrace.planning import constants
from landrace.recipes.portfolio import backbone_named
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.scheduling.evidence import Evidence
from landrace.scheduling.screening import fine_tuning_starts, probe_loss, probes_of


class Leaders(NamedTuple):
    """As a rule one candidate for each set of pretrained weights, the most deserving first."""

    candidates: list[Training]
    probes_mislead: bool
    """A small network beat every probe, so the task needs features that pretraining lacks."""


def _is_transformer(probe: Training) -> bool:
    return backbone_named(probe.genes["backbone"]).kind == "transformer"


def leaders_of(state: RunState, evidence: Evidence, limited: bool) -> Leaders:
    """The best backbones, whatever their probes scored, since a fine-tune may do far better.

    A candidate that evolution has finished takes its model's place if it beat every probe.
    """
    probes = list(filter(evidence.has, fine_tuning_starts(state)))
    finished = [c for c in state.ranked() if c.evolved and c.finished and evidence.has(c)]
    best_of_family = {candidate.family: candidate for candidate in reversed(finished)}
    to_beat = min(map(evidence.loss, probes), default=math.inf)
    ahead = sorted(
        (c for c in best_of_family.values() if evidence.loss(c) < to_beat), key=evidence.loss
    )
    probes_mislead = any(
        all(evidence.lead([network], [probe]) >= constants.MISLEADING_LEAD for probe in probes)
        for network in ahead
        if probes and not network.recipe.family.screened
    )
    if probes_mislead:
        # Convolutions learn new features from fewer images and steps.
        probes.sort(key=_is_transformer)
    by_weights: dict[str, Training] = {}
    for leader in [*probes[:1], *ahead[:1], *probes[1:]]:
        weights = leader.recipe.network.weights
        by_weights[weights] = leader if leader.evolved else by_weights.get(weights, leader)
    leaders = list(by_weights.values())
    if len(leaders) == len(probes) == 1 and limited:
        # The limits admit one model, so the best of its other cuts competes with it.
        others = (p for p in probes_of(state) if p.has_score and p is not probes[0])
        leaders += sorted(others, key=lambda probe: probe_loss(probe, state))[:1]
    return Leaders(leaders, probes_mislead)
