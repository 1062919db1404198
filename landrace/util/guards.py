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
USERS_HOME = "LANDRACE_USERS_HOME"
"""Ray runs with a home of its own, and this variable then names the real one."""
_SECRET_NAMES = re.compile(r"(AWS|MLFLOW|DATABRICKS|HF|RAY)_.*(SECRET|PASSWORD|TOKEN|KEY_ID).*")


def set_guards() -> None:
    """Set the variables for this process and its children. Importing landrace calls this."""
    os.environ.update(TELEMETRY_OFF)
    if sys.platform == "darwin":
        # Without this, the second of torch's and faiss's OpenMP libraries aborts the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")


def service_variables() -> dict[str, str]:
    """Those that go with a job to a cluster: for MLflow, Databricks and Hugging Face."""
    pattern = re.compile(r"(MLFLOW|DATABRICKS)_\w+|HF_TOKEN")
    return {name: value for name, value in os.environ.items() if pattern.fullmatch(name)}


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAMES.fullmatch(variable))


def without_secrets(text: str) -> str:
    """Text that is safe for a journal, log or report."""
    for name, value in os.environ.items():
        if len(value) > 5 and is_secret(name):
            text = text.replace(value, "***")
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(
        r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig\w*)=)[^&\s]+", r"\1***", text
    )
