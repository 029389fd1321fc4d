"""Finding the server and the credentials in the same way as kubectl."""

from __future__ import annotations

import os
import shutil
from typing import Any

from ....errors import InputError

_POD_NAMESPACE_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"


def is_configured() -> bool:
    return _exists(_files()) or _is_in_a_pod()


def _files() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"  # the client reads the variable only at import


def _exists(files: str) -> bool:
    return any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep))


def _is_in_a_pod() -> bool:
    return "KUBECONFIG" not in os.environ and os.path.exists(_POD_NAMESPACE_FILE)


def load_settings(settings: Any, context: str | None) -> str:
    """Fill in the client's settings. Returns the default namespace."""
    from kubernetes import config

    files = _files()
    exists = _exists(files)
    try:
        if not exists and not context and _is_in_a_pod():
            config.load_incluster_config(settings)
            with open(_POD_NAMESPACE_FILE) as file:
                return file.read().strip()
        merged = config.kube_config.KubeConfigMerger(files).config
        loader = config.kube_config.KubeConfigLoader(merged, active_context=context, config_base_path=None)
        _require_plugin(merged, loader.current_context["context"].get("user"))
        loader.load_and_set(settings)
        return str(loader.current_context["context"].get("namespace") or "default")
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001  # the client does not wrap YAML, TLS or credential plug-in errors
        reason = " ".join(str(error).split()) if exists else "there is no such file"
        raise InputError(f"cannot use the kubeconfig {files}: {reason}. Check KUBECONFIG and `--context`.") from None


def _require_plugin(merged: Any, user_name: str | None) -> None:
    """Fail if the credential plug-in is missing. The client would only log that, and continue without credentials."""
    for user in (entry for entry in merged.value.get("users") or () if entry["name"] == user_name):
        plugin = (getattr(user, "value", user).get("user") or {}).get("exec") or {}
        command = str(plugin.get("command", ""))
        relative_to_config = os.path.join(os.path.dirname(getattr(user, "path", None) or ""), command)
        if command and not shutil.which(command) and not (os.sep in command and shutil.which(relative_to_config)):
            hint = " ".join(str(plugin.get("installHint") or "Install it, or put it on PATH.").split())
            raise InputError(
                f"the kubeconfig logs in through the credential plug-in `{command}`, which is missing. {hint}"
            )
