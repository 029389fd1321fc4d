"""Lint rules for Slurm batch scripts."""

from __future__ import annotations

import codecs
import re
import shlex
from collections.abc import Iterator, Mapping

from ...catalog import models_named
from ...check.cause import WARNING, Fault
from ...explain.causes import BY_CODE
from ...explain.causes import manifest as causes
from ...explain.causes.cluster import SELECTOR_MATCHES_NO_NODE
from ...explain.causes.slurm import worded_for_slurm
from ...site import Site
from ..common.location import Location
from .commands import check_commands, check_missing_request
from .gres import Gres, parse_gres
from .request import read_request
from .sbatch import COUNTING_OPTIONS, Option, Script, Word, has_directives, read_options, read_script

_REFUSED = BY_CODE["slurm-request-rejected"]._replace(fix="Correct the script, then test it with `sbatch --test-only`.")
# Text that a template engine or a person has yet to fill in. A bare `$N` is more often meant for the shell.
_PLACEHOLDER = re.compile(r"[{<\[]|@\w+@|%\(|\.\.\.|__|\b[A-Z]+(_[A-Z]+)+\b|:[XN]+\b")
_NEAR_GPU = re.compile(r"(?i)[\u2018-\u201f]?(nvidia.com/)?gpus?\d*|\d+")


def check_script(content: bytes, text: str, site: Site) -> Iterator[Location]:
    script = read_script(text)
    found = [*_check_sbatch_calls(script)]
    if has_directives(text):
        found += _check_ignored(script, has_pbs_request=bool(re.search(r"(?m)^#PBS .*(gpus|accelerators)=", text)))
        if re.search(r"(?im)^#SBATCH.*(gpu|gres|-G)", text) and (any(script.requests) or script.refusals):
            found += _check_refusals(content, text, script)
        for options in script.requests:
            found += (*_check_requests(options, site), *_check_combinations(options))
        if len(script.requests) == 1:
            found += check_commands(script.requests[0], script.commands)
    yield from (location._replace(cause=worded_for_slurm(location.cause)) for location in found)
    if has_directives(text) and not re.search(r"(?i)gres|-gpus?\b|\s-G|gpus=", text):
        yield from check_missing_request(script.requests[0], script.commands)


def _check_refusals(content: bytes, text: str, script: Script) -> Iterator[Location]:
    lines = text.split("\n")
    whole_file = {
        "it is saved as UTF-16. Save it as UTF-8": b"\0" in content[:4],
        "it starts with a byte order mark. Save it without one": content.startswith(codecs.BOM_UTF8),
        "it has Windows line endings. Convert them with `dos2unix`": b"\r\n" in content,
        "its first line is not a shebang such as `#!/bin/bash`": not text.startswith("#!"),
    }
    if why := next((why for why, applies in whole_file.items() if applies), None):
        is_fragment = not text.startswith("#!") and not (script.commands and "#!" in text)
        yield Location(
            1, _REFUSED, Fault(f"sbatch refuses the script: {why}.", severity=WARNING if is_fragment else None)
        )
    for line, message in script.refusals:
        if not _PLACEHOLDER.search(lines[line - 1]):
            yield Location(line, _REFUSED, Fault(f"sbatch refuses the script: {message}."))


def _check_ignored(script: Script, has_pbs_request: bool) -> Iterator[Location]:
    # An exclusive job gets all the GPUs on its nodes.
    may_get_gpus = has_pbs_request or any("exclusive" in options for options in script.requests)
    effective = [str(option) for options in script.requests for option in options.values() if option.asks_for_gpus]
    is_template = script.commands and script.commands[0].text.lstrip().startswith(("{{", "{%", "<%"))
    for option, why, is_commented_out in script.ignored:
        if not option.asks_for_gpus or str(option) in effective or is_template:
            continue
        if not script.asks_for_gpus:
            message = f"sbatch ignores `{option}` because {why}. As a result, the script asks for no GPU."
            fault = Fault(message, severity=WARNING if is_commented_out or may_get_gpus else None)
            yield Location(option.line, causes.GPU_REQUEST_DROPPED, fault)
        elif not is_commented_out:
            fault = Fault(f"sbatch ignores `{option}` because {why}.", [f"the job gets {' '.join(effective)}"])
            yield Location(option.line, causes.GPU_REQUEST_DROPPED, fault._replace(severity=WARNING))


def _check_requests(options: Mapping[str, Option], site: Site) -> Iterator[Location]:
    for option in (option for option in options.values() if not _PLACEHOLDER.search(option.value)):
        names = [gres.name for gres in parse_gres(option.value)] if option.name == "gres" else []
        for name in (name for name in names if name != "gpu"):
            if _NEAR_GPU.fullmatch(name) or models_named(name):  # a site could define a GRES by a model's name
                fault = Fault(f"In `{option}`, `{name}` has to be `gpu`.")
                severity = None if _NEAR_GPU.fullmatch(name) else WARNING
                yield Location(option.line, causes.INVALID_RESOURCE_NAME, fault._replace(severity=severity))
        for gres in option.gpus():
            yield from _check_gres(option, gres, site)


def _check_gres(option: Option, gres: Gres, site: Site) -> Iterator[Location]:
    known = sorted(set(site.slurm.get("gres_types", {}).values()))
    if "$" in gres.text:
        fault = Fault(
            f"sbatch does not expand the variable in `{option}`.", hint="Pass the option on sbatch's command line."
        )
        yield Location(option.line, causes.INVALID_RESOURCE_NAME, fault)
    elif re.search(r"[:=]\d*\.\d+$", gres.text):
        yield Location(option.line, causes.FRACTIONAL_GPU, Fault(f"`{option}` is not a whole number of GPUs."))
    elif gres.count is None or "|" in gres.text:
        why = "names several types" if "|" in gres.text else "does not end in a count"
        yield Location(option.line, causes.INVALID_RESOURCE_NAME, Fault(f"`{option}` {why}."))
    elif gres.count == 0 and not option.asks_for_gpus:
        yield Location(option.line, causes.ZERO_GPU_REQUEST, Fault(f"`{option}` asks for no GPU."))
    elif gres.type and known and gres.type not in known:
        fault = Fault(
            f"Site `{site.name}` has no GRES type `{gres.type}`.", [f"it has {', '.join(known)}"], severity=WARNING
        )
        yield Location(option.line, SELECTOR_MATCHES_NO_NODE, fault)


def _check_combinations(options: Mapping[str, Option]) -> Iterator[Location]:
    asking = [option for option in options.values() if option.asks_for_gpus and not _PLACEHOLDER.search(option.value)]
    typed = {bool(gres.type): option for option in asking for gres in option.gpus() if gres.name == "gpu"}
    if len(typed) == 2 and typed[True] != typed[False]:
        message = f"sbatch refuses the script: `{typed[True]}` names a GPU type, but `{typed[False]}` does not."
        yield Location(typed[False].line, _REFUSED, Fault(message))
    nodes = read_request(options).nodes
    total = sum(gres.count or nodes for gres in options["gpus"].gpus()) if options.get("gpus") in asking else nodes
    if total < nodes:
        message = f"sbatch refuses the script: `{options['gpus']}` is the total for the job, too few for {nodes} nodes."
        yield Location(options["gpus"].line, _REFUSED, Fault(message, hint="Use `--gpus-per-node`."))
    counts_tasks = options.keys() & {"ntasks", "ntasks-per-node", "ntasks-per-gpu", "gres", *COUNTING_OPTIONS[:3]}
    if "gpus-per-task" in options and not counts_tasks:  # only a warning: the command line may still add `-n`
        fault = Fault("sbatch refuses `--gpus-per-task` without a number of tasks.", severity=WARNING)
        yield Location(options["gpus-per-task"].line, _REFUSED, fault)


def _check_sbatch_calls(script: Script) -> Iterator[Location]:
    """Find sbatch calls with `--gres` after the script's name, where it becomes an argument of the script.

    `--gpus` is not reported, because it may well be intended for the script.
    """
    for line, text in script.commands:
        call = re.search(r"(?:^|[;&|(`])\s*sbatch\s([^;&|)`]*--gres[^;&|)`]*)", text)
        try:
            words = [Word(line, word) for word in shlex.split(call[1], comments=True)] if call else []
        except ValueError:
            continue
        before, rest = read_options(words, [])
        if not rest or "$" in rest[0].text or "." not in rest[0].text or any(option.asks_for_gpus for option in before):
            continue
        for index in (index for index, word in enumerate(rest) if word.text.startswith("--gres")):
            for option in (option for option in read_options(rest[index:], [])[0][:1] if option.asks_for_gpus):
                fault = Fault(f"sbatch passes `{option}` to {rest[0].text} because it follows the script's name.")
                cause = causes.GPU_REQUEST_DROPPED
                yield Location(line, cause, fault._replace(hint="Put it before the script's name."))
