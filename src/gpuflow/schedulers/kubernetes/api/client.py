"""Reading the user's cluster. The one request that is not a GET is a dry run."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from ....errors import ClusterError, InputError, missing_extra
from .deadline import call_with_timeout
from .kubeconfig import load_settings

NODES, RUNTIME_CLASSES = "/api/v1/nodes", "/apis/node.k8s.io/v1/runtimeclasses"
_PAGE_SIZE = 500
_UNAUTHORIZED, FORBIDDEN, NOT_FOUND, _GONE, _TOO_MANY_REQUESTS = 401, 403, 404, 410, 429
_RETRY_WAITS = (0.25, 0.5, 1, 2)  # in seconds, before each retry, unless the server sends Retry-After


class RefusedError(ClusterError):
    """The API server understood a request but rejected it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _ExpiredError(ClusterError):
    """A paginated list's `continue` token has expired."""


class Cluster:
    """Returns plain dicts, because the kubernetes package's models are slow to build and drop unknown fields.

    `timeout` is the deadline for each object or list, with all its pages and retries.
    """

    def __init__(self, context: str | None, namespace: str | None, timeout: float) -> None:
        try:
            from kubernetes import client
        except ModuleNotFoundError:
            raise InputError(missing_extra("kubernetes", "the kubernetes client")) from None
        self._settings = client.Configuration()
        default_namespace = load_settings(self._settings, context)
        self._connections = client.ApiClient(self._settings).rest_client.pool_manager
        self._timeout = timeout
        self.namespace = namespace or default_namespace
        self.has_explicit_namespace = namespace is not None

    def path(self, *parts: str, namespace: str | None = None, api: str = "v1") -> str:
        """The path of an object in a namespace. `api` is its `apiVersion`."""
        names = "/".join(quote(part, safe="") for part in (namespace or self.namespace, *parts))
        return f"{api_path(api)}/namespaces/{names}"

    def get(self, path: str, **query: object) -> Any:
        found = self._json(self.request("GET", path, query))
        if found.get("kind") in (None, "Status"):
            raise self._not_kubernetes()
        return found

    def items(self, path: str, **query: object) -> Iterator[dict[str, Any]]:
        deadline, token = time.monotonic() + self._timeout, ""
        seen: set[object] = set()
        already_yielded: set[object] = set()
        while True:
            try:
                page_query = {"limit": _PAGE_SIZE, **query, **({"continue": token} if token else {})}
                page = self._json(self.request("GET", path, page_query, deadline=deadline))
            except _ExpiredError:
                if not token:
                    raise
                token, already_yielded = "", set(seen)
                continue
            for item in self._items_of(page):
                identity = item["metadata"].get("namespace"), item["metadata"].get("name")
                seen.add(identity)
                if identity not in already_yielded:
                    yield item
            if not (token := (page.get("metadata") or {}).get("continue") or ""):
                return

    def visible_items(self, path: str, **query: object) -> list[dict[str, Any]] | None:
        """List the items. Return None if the user is not allowed to, or if the cluster has no such kind."""
        try:
            return list(self.items(path, **query))
        except RefusedError:
            return None

    def served_items(
        self, apis: Sequence[str], resource: str, namespace: str | None = None, **query: object
    ) -> list[dict[str, Any]] | None:
        """Like `visible_items`, using the first of these API versions that the cluster serves."""
        for api in apis:
            path = self.path(resource, namespace=namespace, api=api) if namespace else f"{api_path(api)}/{resource}"
            if (found := self.visible_items(path, **query)) is not None:
                return found
        return None

    def admit(self, pod: Mapping[str, Any], namespace: str) -> dict[str, Any]:
        """Return the pod as admission would store it. This is a dry run, so nothing is stored."""
        path = self.path("pods", namespace=namespace)
        admitted = self._json(self.request("POST", path, {"dryRun": "All"}, json.dumps(pod)))
        if not isinstance(admitted.get("spec"), dict):
            raise self._not_kubernetes()
        return admitted

    def request(
        self, method: str, path: str, query: Mapping[str, object], body: str | None = None, deadline: float = 0
    ) -> bytes:
        host, deadline = self._settings.host, deadline or time.monotonic() + self._timeout
        url = f"{host.rstrip('/')}{path}?{urlencode(query)}"
        for default_wait in (*_RETRY_WAITS, self._timeout):
            response = self._send(method, url, body, deadline)
            retry_after = response.headers.get("Retry-After", "")
            wait = int(retry_after) if retry_after.isdecimal() else default_wait
            if (response.status < 500 and response.status != _TOO_MANY_REQUESTS) or time.monotonic() + wait >= deadline:
                break
            time.sleep(wait)
        if response.status < 300:
            return bytes(response.data)
        if response.status == _UNAUTHORIZED:
            raise ClusterError(f"{host} does not accept the kubeconfig's credentials. Log in again.")
        if response.status == NOT_FOUND and path == NODES:
            raise self._not_kubernetes()
        if response.status in (400, FORBIDDEN, NOT_FOUND, 422):
            raise RefusedError(response.status, _message(response.data))
        error_class = _ExpiredError if response.status == _GONE else ClusterError
        raise error_class(f"{host} answered {response.status}: {_message(response.data)} Try again.")

    def _send(self, method: str, url: str, body: str | None, deadline: float) -> Any:
        from urllib3.exceptions import HTTPError

        def send() -> Any:
            headers = {auth["key"]: auth["value"] for auth in self._settings.auth_settings().values() if auth["value"]}
            headers |= {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
            return self._connections.request(
                method, url, body=body, headers=headers, timeout=self._timeout, retries=False
            )

        try:
            return call_with_timeout(deadline - time.monotonic(), send)
        except (HTTPError, OSError) as error:
            is_refused = isinstance(error.__cause__, ConnectionRefusedError)
            wait = "" if is_refused else f", or wait longer than {self._timeout:g} s with `--timeout`"
            raise ClusterError(
                f"no answer from {self._settings.host}: {error.__cause__ or error}. Check the kubeconfig's context "
                f"and your connection{wait}."
            ) from None

    def _json(self, content: bytes) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(content), dict):
                return answer
        raise self._not_kubernetes()

    def _items_of(self, page: dict[str, Any]) -> list[dict[str, Any]]:
        items = page.get("items") or []
        is_list = "items" in page and str(page.get("kind", "List")).endswith("List") and isinstance(items, list)
        if not is_list or not all(isinstance(item, dict) and isinstance(item.get("metadata"), dict) for item in items):
            raise self._not_kubernetes()
        return items

    def _not_kubernetes(self) -> ClusterError:
        return ClusterError(
            f"{self._settings.host} does not answer like an API server. Check the kubeconfig's context."
        )


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, KeyError, TypeError):
        return content[:200].decode(errors="replace")
