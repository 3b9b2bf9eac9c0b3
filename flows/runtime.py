"""Prefect's settings for a workspace. Prefect reads them as it is imported."""

import os

from nigra.workspace import Workspace, stay_offline


def use_prefect(workspace: Workspace) -> None:
    """Keep Prefect's state in `workspace`, on a temporary server unless the settings name one."""
    stay_offline()
    os.environ.pop("PREFECT_API_URL", None)  # a server is used only if the workspace names it
    os.environ |= {
        "PREFECT_HOME": str(workspace.folder("prefect")),
        "PREFECT_LOGGING_LEVEL": "CRITICAL",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",  # by default, any web page may call it
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    if workspace.settings.prefect_url:
        os.environ["PREFECT_API_URL"] = workspace.settings.prefect_url
