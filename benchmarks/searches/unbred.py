"""The `landrace` command, with searches that try their starting recipes and breed nothing."""

from unittest.mock import patch

from landrace.cli.main import main
from landrace.scheduling.evolution import EvolutionPhase

if __name__ == "__main__":
    with patch.object(EvolutionPhase, "_worth_starting", return_value=False):
        main()
