"""Adds the planned environment as the last layers of a `flyte.Image`, so that no other layer can replace its torch."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import shlex
from pathlib import Path
from typing import Any

import flyte

from gpuflow import ConflictError, PlanError
from gpuflow.adapter import Environment, Installer, TaskPlan, Workload, conflict, in_flyte_task, parse_line

from .internals import layers_of, with_layers

_BUILDER = Installer(
    "Flyte's builder",
    "Let uv install the project: use `Image.with_uv_project`, and remove `requirements=` from the spec.",
    for_credentials=(
        "Write `${NAME}` instead, and pass that secret in `secret_mounts=` to a pip layer of your `Image`."
    ),
    is_uv=True,
)
_TORCH_PROJECTS = ("torch", "torchvision", "torchaudio")
_UV_OPTIONS = (
    *("--index-url", "--extra-index-url", "--find-links", "--no-index", "--trusted-host"),
    *("--pre", "--no-binary", "--only-binary"),
)


def _pip_layers(image: object) -> list[Any]:
    layers = layers_of(image) if isinstance(image, flyte.Image) else []
    return [layer for layer in layers if hasattr(layer, "extra_index_urls")]


def workload_of(image: object) -> Workload:
    layers = _pip_layers(image)
    options = [
        text for layer in layers for text in (layer.index_url, *(layer.extra_index_urls or ()), layer.extra_args)
    ]
    paths = [[getattr(layer, name, None) for name in ("uvlock", "pyproject", "script", "file")] for layer in layers]
    files = [Workload.read_file(str(next(filter(None, layer_paths)))) for layer_paths in paths if any(layer_paths)]
    with_torch = [file for file in files if "torch" in map(_BUILDER.project_name, file.lines)]
    return Workload(
        "flyte",
        base_image=image.base_image if isinstance(image, flyte.Image) else None,
        pip=[line for layer in layers for line in getattr(layer, "packages", None) or ()],
        pip_options=" ".join(filter(None, options)),
        requirements=(with_torch or files or [Workload.read_file(None)])[-1],
    )


def image_for(task: TaskPlan, user_image: Any, *, runs_flyte: bool = True) -> Any:
    """The image for a task. `user_image` is an `Image`, an image name, or "auto"."""
    planned, site = task.plan.environment, task.site
    if planned.conda:
        raise PlanError(
            "the Flyte 2 SDK cannot build conda environments. List the packages in `packages` or `requirements`. Or "
            "build an image from `gpuflow plan --format conda`, and give the spec that `image` instead of `conda`."
        )
    is_auto = user_image in (None, "auto")
    user_base = user_image.base_image if isinstance(user_image, flyte.Image) else user_image
    if not is_auto and planned.image not in (None, user_base):
        raise conflict("the image", user_base, planned.image)
    if not planned.installs:
        if isinstance(user_image, flyte.Image) and user_image.extendable:
            planned.python_to_install("{}.{}".format(*user_image.python_version))
        if is_auto and planned.python and not planned.image:
            return flyte.Image.from_debian_base(_python_for(task))
        return planned.image or user_image if is_auto else user_image
    if planned.image and (is_auto or isinstance(user_image, str)):
        base = flyte.Image.from_base(planned.image).clone(
            site.image_registry, name="gpuflow", python_version=_python_for(task), extendable=True
        )
        # The builder creates a new virtual environment in the base image, so flyte has to be installed in it.
        base = base.with_pip_packages(f"flyte=={flyte.__version__}") if runs_flyte else base
    elif is_auto:
        base = flyte.Image.from_debian_base(_python_for(task), registry=site.image_registry)
    elif isinstance(user_image, str) or not user_image.extendable:
        raise ConflictError(
            f"the spec has packages to install, but the image `{user_base or user_image.name}` is not extendable. "
            "Move the image to the spec's `image=`. It is then used unchanged if the spec has only `torch`, or as the "
            "base image if the spec has `packages`."
        )
    else:
        planned.python_to_install("{}.{}".format(*user_image.python_version))
        _BUILDER.merge_requirements(planned.requirements(), task.workload.pip)  # raises on a conflict
        base = user_image.clone(registry=user_image.registry or site.image_registry)
    # The tag does not depend on the platform, so each platform needs a different name.
    name = base.name if planned.arch == "x86_64" or base.name.endswith("-arm64") else f"{base.name}-arm64"
    return _with_packages(base.clone(name=name, platform=_BUILDER.docker_platform(planned)), task)


def _python_for(task: TaskPlan) -> tuple[int, int]:
    major, minor, *_ = (task.plan.environment.python_to_install() or task.workload.python).split(".")
    return int(major), int(minor)


def _with_packages(image: flyte.Image, task: TaskPlan) -> flyte.Image:
    environment = _BUILDER.as_lines(task.plan.environment, task.warn)
    options = _BUILDER.pip_options(environment, _UV_OPTIONS, task.warn)
    _BUILDER.require_no_credentials([*environment.pip_options, *environment.requirements()])
    inherited = _inherited_indexes(image, has_default="--index-url" in dict(options))
    # uv reads hashes and expands variables only in a file.
    needs_file = environment.hashes or "${" in " ".join([*environment.pip_options, *environment.requirements()])
    in_file = [f"{name} {value}" for name, value in options if "${" in value]
    # The builder shell-quotes only the packages, so the options are quoted here.
    arguments = [shlex.join(filter(None, option)) for option in options if "${" not in option[1]]

    def with_layer(base: flyte.Image, lines: list[str], *more: str) -> flyte.Image:
        keywords = {**inherited, "extra_args": " ".join([*arguments, *more]) or None}
        if not needs_file:
            return base.with_pip_packages(*_as_arguments(lines), **keywords)
        hashed = [" --hash=".join([line, *environment.hashes.get(line, ())]) for line in lines]
        return base.with_requirements(_requirements_file([*in_file, *hashed]), **keywords)

    first, source_builds = _BUILDER.install_order(environment, environment.requirements())
    if any("git+" in line for line in (*first, *source_builds)):
        image = image.with_apt_packages("git")
    if task.plan.environment.index_url and not environment.torch and not needs_file:
        image = _with_torch_range_in_user_layers(image, environment)
    image = with_layer(image, first)
    torch = [line for line in first if parse_line(line).name == "torch"]
    return with_layer(image, [*torch, *source_builds], "--no-build-isolation") if source_builds else image


def _with_torch_range_in_user_layers(image: flyte.Image, environment: Environment) -> flyte.Image:
    """Add the planned torch version range, and its `--find-links` pages, to the user's layers that install torch.

    uv sees what the user's packages require only in those layers. Also, a later layer would keep PyPI's build if its
    version is within the range.
    """
    lines = [line for line in environment.requirements() if _BUILDER.project_name(line) in _TORCH_PROJECTS]
    pages = [word for text in environment.pip_options if text.startswith("--find-links") for word in shlex.split(text)]
    listed = {_BUILDER.project_name(line) for line in environment.requirements()}
    layers, has_torch = [], False
    for layer in layers_of(image):
        is_pip = type(layer).__name__ in ("PipPackages", "Requirements", "UVScript")
        if is_pip and "--no-deps" not in (layer.extra_args or ""):
            packages = getattr(layer, "packages", None)
            has_torch = has_torch or not packages or not listed.isdisjoint(map(_BUILDER.project_name, packages))
            if has_torch:
                arguments = " ".join(filter(None, (layer.extra_args, shlex.join([*pages, *lines]))))
                layer = dataclasses.replace(layer, extra_args=arguments)  # noqa: PLW2901
        layers.append(layer)
    return with_layers(image, layers)


def _inherited_indexes(image: flyte.Image, has_default: bool) -> dict[str, Any]:
    """The indexes in the user's layers. They may have private packages, or be the only ones the builder can reach."""
    layers = _pip_layers(image)[::-1]
    defaults = [layer.index_url for layer in layers if layer.index_url and "/whl/" not in layer.index_url]
    extra = [url for layer in layers for url in layer.extra_index_urls or () if "/whl/" not in url]
    secrets = [secret for layer in layers for secret in layer.secret_mounts or ()]
    return {
        "index_url": defaults[0] if defaults and not has_default else None,
        "extra_index_urls": [*dict.fromkeys(extra)] or None,
        "secret_mounts": [*dict.fromkeys(secrets)] or None,
    }


def _requirements_file(lines: list[str]) -> Path:
    """Write the lines to a file named after its hash, because the path is part of a deployment's version."""
    content = "\n".join([*lines, ""]).encode()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuflow")
    path = cache / f"requirements-{hashlib.sha256(content).hexdigest()[:20]}.txt"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        temporary = path.with_suffix(f".{os.getpid()}")
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        if not in_flyte_task():  # in a task, the image is already built
            raise PlanError(
                f"cannot write {path}: {error.strerror}. Set XDG_CACHE_HOME to a writable directory."
            ) from None
    return path


def _as_arguments(lines: list[str]) -> list[str]:
    """Split a line's options, such as `--config-settings`, into separate arguments after the requirement."""
    words = []
    for text in lines:
        options = parse_line(text).options
        words += [text.partition(" -")[0], *(f"{name}={value}" for name, value in options)] if options else [text]
    return words
