"""The numbers that size and schedule a search, each with its reason.

"Units" are epochs of ResNet-18 at the papers' image size, on this data and machine.
"""

# The epochs of a full training.

MIN_EPOCHS, MAX_EPOCHS = 2, 60
"""Two epochs allow one rung before the last. Fine-tuning gains little after sixty."""
FINE_TUNING_EPOCHS = 4
"""With pretrained weights, this many at full size do as well as many more on smaller images."""
FULL_SIZE_UNITS = 1.3
"""The epoch that a short fine-tuning search gives up epochs to afford: a shortened ResNet-50."""


def epochs_for_time(units: float) -> int:
    """Slower than the square root, so that more time also buys more and larger candidates.

    This gives 5 epochs for 30 units, 19 for 1,000 and 60 for 20,000.
    """
    return round(1.4 * float(units**0.38))


LEAST_TRAININGS = 10
"""With fewer, one candidate would use up what evolution and the finals need."""


def trainings_for_time(units: float, least: float = LEAST_TRAININGS) -> float:
    """How many full trainings of the dearest candidate a budget has to hold."""
    return max(least, float(units**0.45))


def epochs_for_epoch_budget(budget_epochs: float) -> int:
    """This leaves room for four times as many full trainings as each has epochs."""
    return round(0.5 * float(budget_epochs**0.5))


# The size of a candidate.

PAPER_IMAGE_SIZE = 224
"""Both papers use it, and the pretrained weights were made at it."""
USEFUL_IMAGE_SIZE = 160
"""Below this, a smaller network on larger images is the better start."""
LONGEST_TRAINING_SHARE = 1 / 3
"""Of the wall time. A training runs on one worker, and has to be repeated in the finals."""
STARTING_SHARE = 0.9
"""Of the epoch limit. Starting genomes stay under it, so that their offspring can grow."""
CPU_EPOCH_LIMIT_UNITS = 1.0
"""Under an epoch budget nothing else bounds a network, and a CPU would take days."""
STARTING_STEPS, STARTING_BATCH_SIZES = 64, (16, 128)
"""A few epochs need about this many steps each, within these batch sizes."""
MIN_STEPS = 4
"""A batch is at most this part of the training split, unless the user asks."""
BALANCED_RATIO = 1.1
"""Below this ratio of the largest class to the smallest, balancing would change nothing."""

# References.

REFERENCE_SHARE = 0.2
"""References never win, so by default they may take only this much of the budget."""
FORCED_REFERENCE_SHARE, SMALLEST_REFERENCE_SHARE = 0.5, 0.8
"""Under --with-papers; and the same at the smallest image size, rather than refusing."""
LONGEST_REFERENCE_SHARE = 0.85
"""Of the wall time. A reference runs on one worker, and must end before the tests."""

CONTINUED_SHARE, LONGEST_CONTINUED_SHARE = 0.3, 0.6
"""Of the budget, and of the wall time, to train an earlier model's networks further."""

# Overheads, as measured on two cores.

START_SECONDS = 12
"""To start Ray and its workers."""
CLOSING_SECONDS = 17
"""To write the report, let MLflow catch up and stop Ray."""
TEST_SETUP_SECONDS = 3
"""To load a champion, resample its intervals and picture its mistakes."""
COPIED_PARAMETERS_PER_SECOND = 5e6
"""Through ONNX into MLflow's registry."""
CACHE_SHARE, CACHED_PIXELS_PER_SECOND = 0.1, 4e7
"""Of the wall time, at most, goes on caching images at more sizes; and the rate of that."""

# Reserves during a search.

FINALS_SHARE = 0.12
"""Of the budget, kept for repeats with new seeds."""
DEAREST_REPEATS_SHARE = 0.2
"""If two repeats of the best candidate cost more than this, evolution gets the time instead."""
LARGEST_FINALS_SHARE = 0.3
"""The finals may use what evolution leaves over, up to this."""
FINALS_STEPS = ((2, 1), (3, 1), (3, 2), (3, 3), (3, 4))
"""Finalists of a family and new seeds for each, in the order in which a budget buys them."""
LEAST_CANDIDATES = 18
"""A search starts this many before it spends freely on finishing them, to give breeding a basis."""
FULL_BREADTH_SECONDS = 1800
"""With less work than this, it starts fewer, or no offspring would be finished."""
LARGEST_BREADTH_SHARE = 0.5
"""Of the budget, at most, is kept for starting those candidates."""
ESTIMATE_MARGIN, RESERVE_MARGIN = 1.05, 1.15
"""A job may run late, and a reserve also has to cover the late jobs before it."""
OVERRUN_SHARE = 0.02
"""Of the budget. An estimate that was a little low should not cost a champion its last epoch."""

# Backbones.

SQUARE_ENOUGH = 1.15
"""Images whose sides are within this ratio are stretched to a square."""
SCREENING_SHARES = (0.4, 0.9)
"""Of the budget, to screen the backbones and to test them at the end. The first leaves time to
fine-tune. The second is for a budget so short that probes are the best it can buy."""
SCREENED_IMAGES = (None, 4000, 2000, 1000)
"""Samples of the training split to try, before giving up a backbone or pixels."""
PROBE_EPOCHS_SHARE = 0.25
"""Of an epoch budget, in which a probe counts as one epoch."""
BACKBONE_SETUP_SECONDS = 3.0
"""To build a backbone, fit its head and write its checkpoint."""
FINE_TUNED_MODELS = 2
"""Probes often rank models wrongly, and two different models make a good ensemble."""
MISLEADING_LEAD = 1.0
"""In standard errors. A small network this far ahead of every probe calls for deep fine-tunes."""
LEAST_PROBE_SIZE = 96
"""Below this, a small backbone on larger images makes the better probe."""
LEAST_CUT_SIZE = 128
"""A deeper cut of a backbone may shrink its images this far to meet the user's limits."""
BACKBONE_LATENCY_DOUBT = 1.3
"""A backbone's estimate may be this many times too high, so near a limit its timing decides."""
FAR_BEHIND = 1.35
"""A backbone or family with this many times the best log loss is not bred from."""
AS_GOOD = 1.05
"""A deeper probe with up to this many times the log loss is the better start for a fine-tune."""
LEAST_MODELS_SHARE = 0.3
"""Beside backbones, the other families are kept if their least models fit in this share."""
EPOCH_BUDGET_EVOLUTION_SHARE = 0.5
"""An epoch budget says nothing of the time, so evolution gets its largest share."""
LEAST_COST_SHARE = 0.25
"""Offspring cheaper than this, beside their family's leader, were found never to compete."""
CPU_BACKBONE_UNITS = 3.0
"""Under an epoch budget on a CPU, the dearest epoch of a backbone's fine-tune."""


def evolution_share(units: float) -> float:
    """Evolution pays only with many candidates, so its share grows from a tenth to a half."""
    return min(0.5, max(0.1, 0.04 * float(units**0.33)))


# Trials, which a search without backbones uses when it can afford few full trainings.

TRIAL_UNITS = (4, 300)
"""With less, no frozen stages can be stored in time. With more, full trainings can be compared."""
TRIALS_SHARE = 0.22
"""Of the time for epochs. More takes from the long trainings what trials do not give back."""
TRIAL_SHARE = 0.012
"""Of the budget, for one trial. A start on shared stages may need more, and fewer then fit."""
PREFIX_SHARE, LARGEST_PREFIX_SHARE = 0.3, 0.45
"""Of a family's part of the budget, to store its frozen stages' outputs and to test it. Sharing
them is worth twenty points to PDD-Net on some tasks, so the smallest may take the larger share."""
LARGEST_VIEW_BYTES = 4e9
"""Of one view of the training split. Larger ones would not stay in a laptop's memory."""
USEFUL_SHARED_SIZE, LEAST_SHARED_SIZE = 128, 96
"""Below the first, a smaller network on larger images is the better one to share."""
TRIAL_CROPS = (0.57, 0.5, 0.43, 0.36)
"""The largest that fits a trial's share is taken, or else the smallest."""
MISJUDGED_BY_TRIALS = ("batch_size", "weight_decay")
"""A trial always prefers more steps, and ends before weight decay has any effect."""


TEACHER_WEIGHT = 5.0
"""Of the teacher's term in the loss, beside the labels'."""


def trial_epochs(units: float) -> int:
    """One epoch for 30 units, and three for 300."""
    return max(1, round(float(units**0.5) / 5))


# Choosing the winner.

MAX_ENSEMBLE = 4
WORST_MEMBER = 2.0
"""Times the best log loss. A worse model helps an ensemble only by luck."""
CONTENDERS = 10
"""The best candidates that are compared on their validation answers."""
CLEAR_LEAD = 0.5
"""In standard errors of the log loss. A dearer model, or one more member, must lead by this."""
CHEAPER = 0.75
"""A model counts as cheaper with at most this share of the other's multiply-accumulates."""

# Sharing a GPU.

WORKERS_PER_GPU = (1, 2, 4)
LEAST_SHARING_GAIN = 1.2
"""More workers make each job slower, so they must clearly raise the total."""
SHARING_TRIAL_SHARE = 0.1
"""Of the budget, at most, goes on timing jobs side by side."""
PROCESS_START_SECONDS = 10
"""For each process of that trial to import torch and open the GPU."""
