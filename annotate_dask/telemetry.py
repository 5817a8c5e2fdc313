"""Switching off the usage reports that our dependencies would send to their makers."""

import os

#: The environment variables that turn each library's telemetry off.
SWITCHES = {
    "DO_NOT_TRACK": "1",  # Prefect's client
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
}


def switch_off() -> None:
    """Turn telemetry off for this process and its children, unless the user has set otherwise.

    This must run before the libraries are imported.
    """
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
