"""Turns the planned environment into an `ImageSpec`, for flytekit's default builder or a compatible one."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from flytekit import ImageSpec

from gpuflow import ConflictError, PlanError, Site
from gpuflow.adapter import Environment, Installer, SpecLike, TaskPlan, Workload, conflict, parse_line, plan_task

_CUDA_OVERRIDE_VARIABLE = "CONDA_OVERRIDE_CUDA"
_BUILDER = Installer(
    "flytekit's builder",
    'Let uv install the project: use `ImageSpec(requirements="uv.lock")`, and remove `requirements=` from the spec.',
    for_credentials=(
        'Put the credentials in a netrc file, and give the ImageSpec `pip_secret_mounts=[(that_file, "/root/.netrc")]`.'
    ),
    is_uv=True,
)
# The builder mounts no secret for its conda solve, or for an ImageSpec's commands.
_WITHOUT_SECRETS = dataclasses.replace(
    _BUILDER, for_credentials="Install those packages in your own base image, with the credentials as a build secret."
)
# Searching conda-forge before these public channels cannot replace a private package with someone else's.
_PUBLIC_CHANNELS = (
    "pytorch",
    "nvidia",
    "rapidsai",
    "bioconda",
    "pyg",
    "xformers",
    "anaconda",
    "defaults",
    "nodefaults",
)
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index")


def image_spec(
    spec: SpecLike, *, site: Site | str | None = None, base: ImageSpec | None = None, **options: Any
) -> ImageSpec:
    """An image with the spec's wheels or conda packages. `base` is merged in, but not modified.

    Other keywords are passed to `ImageSpec`.
    """
    user_image = dataclasses.replace(base, **options) if base else ImageSpec(**{"builder": "default", **options})
    planned = plan_task(f"image `{user_image.name}`", spec, site, workload_of(user_image))
    if planned.error:
        raise planned.error
    planned.issue_plan_warnings()
    return _merged(user_image, planned)


def workload_of(image: object) -> Workload:
    if not isinstance(image, ImageSpec):
        return Workload("flyte")
    options = [image.pip_index, *(image.pip_extra_index_url or []), image.pip_extra_args, *(image.packages or [])]
    return Workload(
        "flyte",
        base_image=image.base_image if isinstance(image.base_image, str) else None,
        pip=image.packages or [],
        conda=[_unquoted(spec) for spec in image.conda_packages or []],
        pip_options=" ".join(text for text in options if text and "://" in text),
        requirements=Workload.read_file(image.requirements),
    )


def image_for(planned: TaskPlan, user_image: str | ImageSpec | None) -> str | ImageSpec | None:
    """The image for a task. `user_image` is its `container_image=` or `image=`."""
    environment = planned.plan.environment
    only_bounds = environment.installs and not (environment.torch or environment.image or planned.installs_for_spec)
    if isinstance(user_image, ImageSpec) and user_image.builder == "envd" and only_bounds:
        planned.warn(
            "torch-may-not-run",
            "The `envd` builder cannot apply the planned package changes, so the image is unchanged.",
        )
        return user_image
    if isinstance(user_image, ImageSpec):
        has_changes = environment.installs or environment.image or environment.python
        return _merged(user_image, planned) if has_changes else user_image
    if user_image and environment.image not in (None, user_image):
        raise conflict("the image", user_image, environment.image)
    if user_image and environment.installs and not environment.image:
        raise ConflictError(
            f"the spec has packages to install, but the task has the prebuilt image `{user_image}`. Move the image to "
            "the spec's `image=`. It is then used unchanged if the spec has only `torch`, or as the base image if "
            "the spec has `packages`."
        )
    prebuilt = user_image or environment.image
    if environment.installs or (environment.python and not prebuilt):
        return _merged(ImageSpec(builder="default"), planned)
    if environment.python:
        message = f"The image `{prebuilt}` is used unchanged, so nothing installs Python {environment.python}."
        planned.warn("not-installed", message)
    return prebuilt


def _merged(user_image: ImageSpec, planned: TaskPlan) -> ImageSpec:
    environment, forces_push = planned.plan.environment, user_image._is_force_push
    base = user_image.base_image
    if isinstance(base, ImageSpec) and set(base.env or ()) == {_CUDA_OVERRIDE_VARIABLE}:  # added by an earlier merge
        user_image = dataclasses.replace(user_image, base_image=base.base_image)
    if user_image.builder == "envd":
        raise ConflictError(
            'the ImageSpec has `builder="envd"`, which does not support the options that the planned packages need. '
            'Use `builder="default"`, or give the ImageSpec the pins and the index that `gpuflow plan` prints.'
        )
    if environment.installs and (user_image.requirements or "").endswith(".lock"):
        raise ConflictError(
            f"flytekit cannot install other packages alongside `{user_image.requirements}`. Add the planned build to "
            "that project (`gpuflow plan --format uv`), and give the spec `framework=` instead of `torch=`."
        )
    if user_image.base_image and environment.image not in (None, user_image.base_image):
        raise conflict("the base image", user_image.base_image, environment.image)
    changes: dict[str, Any] = {
        "builder": user_image.builder or "default",
        "registry": user_image.registry or planned.site.image_registry,
        "base_image": user_image.base_image or environment.image,
        "python_version": environment.python_to_install(user_image.python_version),
        "platform": _BUILDER.docker_platform(environment) if environment.arch != "x86_64" else user_image.platform,
        **_pip_fields(user_image, _BUILDER.as_lines(environment, planned.warn)),
    }
    if environment.conda:
        # The builder pastes these into a shell line, where `>=` would be a redirection and `*` a glob.
        specs = _BUILDER.merge_requirements(
            environment.conda_specs(), [_unquoted(spec) for spec in user_image.conda_packages or []], is_conda=True
        )
        changes["conda_packages"] = [shlex.quote(spec) for spec in specs]
        channels = _channels_after_conda_forge(environment.conda_channels)
        _WITHOUT_SECRETS.require_no_credentials([*channels, *environment.conda_specs()])
        changes["conda_channels"] = [*dict.fromkeys([*channels, *(user_image.conda_channels or [])])] or None
    if environment.conda_override_cuda:
        # The builder sets an image's `env` after the conda solve, so the variable has to be in the base image.
        changes["base_image"] = ImageSpec(
            name=f"{user_image.name}-base",
            builder=changes["builder"],
            env={_CUDA_OVERRIDE_VARIABLE: environment.conda_override_cuda},
            **{key: changes[key] for key in ("registry", "base_image", "python_version", "platform")},
        )
    merged = dataclasses.replace(user_image, **changes)
    return merged.force_push() if forces_push else merged


def _channels_after_conda_forge(channels: Sequence[str]) -> list[str]:
    """The builder always searches conda-forge, and searches it first."""
    before = takewhile(lambda channel: channel != "conda-forge", channels)
    if "conda-forge" not in channels or any(channel.partition("/")[0] not in _PUBLIC_CHANNELS for channel in before):
        raise PlanError(
            f"flytekit's builder searches conda-forge before any other channel, so it cannot keep the channels "
            f"{', '.join(channels)} as listed, and could install someone else's package with the same name. Build a "
            "base image from `gpuflow plan --format conda`. Or list conda-forge first, and write private packages as "
            "`CHANNEL::NAME`."
        )
    return [channel for channel in channels if channel != "conda-forge"]


def _pip_fields(user_image: ImageSpec, environment: Environment) -> dict[str, Any]:
    """The builder writes `packages` into a requirements file, so pip's options go there, and never into a shell."""
    lines = environment.requirements_file()
    index = next((line for line in lines if line.startswith(("-i", "--index-url"))), None)
    if user_image.pip_index and index and user_image.pip_index not in index:
        raise conflict("the index", user_image.pip_index, index)
    lines, source_builds = _BUILDER.install_order(environment, lines)
    fields: dict[str, Any] = {"packages": _BUILDER.merge_requirements(lines, user_image.packages or []) or None}
    if source_builds:
        fields["commands"] = [
            *dict.fromkeys([_source_build(user_image, environment, source_builds), *(user_image.commands or [])])
        ]
    if any("git+" in line for line in environment.requirements()):
        fields["apt_packages"] = [*dict.fromkeys([*(user_image.apt_packages or []), "git"])]
    # The builder's uv 0.5.1 ignores a file's `--pre`, and verifies hashes only on request.
    needed = {"--prerelease allow": "--pre" in lines, "--verify-hashes": environment.hashes}
    user_arguments = user_image.pip_extra_args or ""
    if added := [text for text, is_needed in needed.items() if is_needed and text.split()[0] not in user_arguments]:
        fields["pip_extra_args"] = " ".join([user_arguments, *added]).strip()
    return fields


def _source_build(user_image: ImageSpec, environment: Environment, lines: Sequence[str]) -> str:
    """A separate command that builds `lines` from source.

    It needs the same indexes as the builder's install command, and it is stored in the image's history.
    """
    options = [
        *([f"--index-url {user_image.pip_index}"] if user_image.pip_index else []),
        *(f"--extra-index-url {url}" for url in user_image.pip_extra_index_url or ()),
        *(
            text
            for text in environment.pip_options
            if not (user_image.pip_index and text.startswith(("-i", "--index-url")))
        ),
    ]
    indexes = [text for text in options if parse_line(text).options[0][0] in _INDEX_OPTIONS]
    hashed = [" --hash=".join([line, *environment.hashes.get(line, ())]) for line in lines]
    # The URLs in the user's ImageSpec are already in the history, so check only the URLs that gpuflow adds.
    _WITHOUT_SECRETS.require_no_credentials([*(text for text in indexes if text in environment.pip_options), *lines])
    return (
        f"printf '%s\\n' {shlex.join([*indexes, *hashed])} | uv pip install --verify-hashes --no-build-isolation -r -"
    )


def _unquoted(spec: str) -> str:
    return spec[1:-1] if spec[:1] in ("'", '"') and spec[-1] == spec[0] else spec
