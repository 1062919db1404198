"""The loader of a model in MLflow's registry."""

import base64
import io
from typing import Any

import pandas

from landrace.deploy.model import Model


class Served:
    """A model folder behind MLflow's `predict`."""

    def __init__(self, folder: str) -> None:
        self.model = Model(folder)

    def predict(self, model_input: Any, params: Any = None) -> pandas.DataFrame:
        """Takes the contents of image files, as bytes or base64. It never opens a path."""
        images = pandas.DataFrame(model_input).iloc[:, 0]
        files = [io.BytesIO(base64.b64decode(i) if isinstance(i, str) else i) for i in images]
        answers = [{"error": ""} | self.model.answer(found) for found in self.model.read(files)]
        return pandas.DataFrame(
            answers, columns=["label", "confidence", "error", "familiar", "top"]
        )


def _load_pyfunc(folder: str) -> Served:
    return Served(folder)
