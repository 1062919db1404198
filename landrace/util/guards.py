"""Switch off the calls that Ray, MLflow and ONNX Runtime make to the outside on their own.

They read these variables on import, so this module runs before any of them.
"""

import os
import re
import sys

TELEMETRY_OFF = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_SECRET_NAMES = re.compile(r"(AWS|MLFLOW|DATABRICKS|HF|RAY)_.*(SECRET|PASSWORD|TOKEN|KEY_ID).*")


def set_guards() -> None:
    """Set the variables for this process and its children. Importing landrace calls this."""
    os.environ.update(TELEMETRY_OFF)
    if sys.platform == "darwin":
        # Without this, the second of torch's and faiss's OpenMP libraries aborts the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")


def without_secrets(text: str) -> str:
    """Text that is safe for a journal, log or report."""
    for name, value in os.environ.items():
        if len(value) > 5 and _SECRET_NAMES.fullmatch(name):
            text = text.replace(value, "***")
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(
        r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig\w*)=)[^&\s]+", r"\1***", text
    )
