import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import textwrap
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import GpuSpec, render
from gpuflow.explain.causes import BY_CODE
from gpuflow.explain.diagnosis import explain_text
from gpuflow.explain.phrases import Index, normalize, patterns
from gpuflow.explain.signature import SUPPORTING
from gpuflow.explain.signatures import PLACES, SIGNATURES
from tests.explain.messages import FIRST, HARMLESS

# No message ranks these first, except gpuflow's own report.
WITHOUT_A_MESSAGE = {
    "gpu-unused",
    "gpu-throttled",
    "nodes-never-join",
    "several-mig-slices",
    *("zero-gpu-request", "launcher-holds-gpu", "gpu-memory-without-unit"),
    *("more-gpus-than-requested", "check-incomplete", "operation-failed", "cluster-not-seen"),
}
COMPRESSORS = {"gzip": gzip.compress, "xz": lzma.compress, "bzip2": lambda data: bz2.compress(data, 1)}
STAMP = "2026-01-02T03:04:05.678901Z"


def codes(text):
    return [cause.finding.code for cause in explain_text(text)]


def wrapped(text, width=37):
    return [line[start : start + width] for line in text.split("\n") for start in range(0, len(line), width)]


DISGUISES = {
    "plain": lambda text: text,
    "coloured": lambda text: " ".join(f"\x1b[1;31m{word}\x1b[0m" for word in text.split(" ")),
    "boxed": lambda text: "\r\n".join(f"│ {line:40} │" for line in textwrap.wrap(text, 40)),
    "stamped": lambda text: "\n".join(f"{STAMP} stderr F {line}" for line in textwrap.wrap(text, 30)),
    "metaflow": lambda text: "\n".join(
        f"2026-01-02 03:04:05.678 [17/train/3 (pid 9)] {line}" for line in textwrap.wrap(text, 30)
    ),
    "escaped": lambda text: json.dumps({"message": f"\x1b[31m{text}".replace(" ", "\n", 3)}).replace(">", "\\u003e"),
    "docker": lambda text: "\n".join(
        json.dumps({"log": f"{line}\n", "stream": "stderr", "time": STAMP}) for line in textwrap.wrap(text, 30)
    ),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_each_message_ranks_its_cause_first(disguise):
    assert [(codes(DISGUISES[disguise](text))[:1], text) for _, text in FIRST] == [
        ([code], text) for code, text in FIRST
    ]


@pytest.mark.parametrize("width", range(20, 90, 7))
def test_a_terminal_may_wrap_a_line_inside_any_word(width):
    assert [text for code, text in FIRST if code not in codes("\n".join(wrapped(text, width)))[:3]] == []


@pytest.mark.parametrize(
    "text", [*HARMLESS, render("job", GpuSpec(image="app:1"), ["train"], site="gke")], ids=lambda text: text[:30]
)
def test_a_healthy_log_gives_no_cause(text):
    assert codes(text) == []


def test_every_log_cause_has_a_message_and_ambiguous_causes_say_how_to_confirm():
    assert {code for code, _ in FIRST} == BY_CODE.keys() - WITHOUT_A_MESSAGE
    assert {code for signature in SIGNATURES for code in signature.codes} <= BY_CODE.keys()
    ambiguous = [signature for signature in SIGNATURES if len(signature.codes) > 1 and signature.weight != SUPPORTING]
    assert {code for signature in ambiguous for code in signature.codes} <= {
        code for code, cause in BY_CODE.items() if cause.how_to_confirm
    }


def test_every_phrase_is_found_at_every_alignment_and_nearly_all_by_the_index():
    phrases = [*(phrase for signature in SIGNATURES for phrase in signature.phrases), *PLACES.values()]
    known = [pattern for phrase in phrases for pattern in patterns(phrase)]
    index = Index(known)
    assert len(index.short_literals) < 5
    for pattern in known:
        for offset in range(8):
            text = b"x" * offset + b"7".join(pattern.literals)
            assert pattern in index.candidates(text)
            assert next(pattern.spans(text))[0] == offset


def test_a_named_fault_hides_its_symptoms_and_not_other_faults():
    log = "CUDA driver is a stub library\nNo CUDA GPUs are available\nTorch not compiled with CUDA enabled"
    assert codes(log) == ["stub-libcuda", "cpu-only-build"]


def test_a_report_from_the_check_is_trusted(machine):
    done = machine.cli()
    assert codes(done.stdout) == ["no-gpu-found"]


@pytest.mark.parametrize("before", [0, *range(26200, 26220, 3), 80_000])
def test_a_message_is_found_once_at_its_line_wherever_the_log_is_cut(before):
    (ranked_cause,) = explain_text("step 1 ok\n" * before + "Torch not\ncompiled with CUDA enabled\n" + "done\n" * 9000)
    assert ranked_cause.finding.evidence == (f"line {before + 1}: Torch not compiled with CUDA enabled",)


@given(st.text(), st.text(), st.sampled_from(FIRST))
def test_no_text_around_a_message_hides_it(before, after, message):
    assert message[0] in codes(f"start {before}\n{message[1]}\nend {after}")
    assert normalize(before.encode()).isascii()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", *COMPRESSORS])
def test_the_command_reads_files_and_stdin(encoding, cli):
    text = "café\r\nslurmstepd: error: x\r\nRuntimeError: No CUDA GPUs are available\r\n"
    content = COMPRESSORS[encoding](text.encode()) if encoding in COMPRESSORS else text.encode(encoding)
    Path("job.log").write_bytes(content)
    done = cli("explain", "job.log", "--json")
    first = json.loads(done.stdout)["findings"][0]
    assert (done.exit_code, first["line"], first["evidence"]) == (
        0,
        3,
        ["line 3: RuntimeError: No CUDA GPUs are available"],
    )
    assert ("Slurm" in first["fix"], bool(first["tell_apart"])) == (True, True)
    assert cli("explain", input=content).stdout.startswith("1. error[visible-devices-wrong]")


def test_exit_codes(cli):
    assert [cli("explain", path, input="fine").exit_code for path in ("-", "absent", ".")] == [1, 2, 2]


@pytest.mark.parametrize("compressor", COMPRESSORS)
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: data[:-99] + bytes(99)], ids=["cut", "zeroed"]
)
def test_the_readable_part_of_a_damaged_archive_counts(compressor, damage, cli):
    filler = random.Random(0).randbytes(300_000).hex("\n", 20)  # the last buffer is lost, 128 KiB on Python 3.14
    done = cli(
        "explain", "--json", input=damage(COMPRESSORS[compressor](f"CUDA driver is a stub library\n{filler}".encode()))
    )
    result = json.loads(done.stdout)
    assert (done.exit_code, result["findings"][0]["code"], "damaged" in result["notes"][0]) == (0, "stub-libcuda", True)

    done = cli("explain", input=damage(COMPRESSORS[compressor](filler.encode())))
    assert (done.exit_code, "No known cause" in done.stdout, "damaged" in done.stderr) == (2, False, True)


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("job.log", "CUDA driver is a stub library\n" * 9)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (zipped(), "unzip -p"),
        (b"\x28\xb5\x2f\xfd" + bytes(9), "zstd -dc"),
        (b"\x89PNG\r\n\x1a\n" + bytes(9), "not text"),
        (random.Random(0).randbytes(5000), "not text"),
        (gzip.compress(random.Random(0).randbytes(5000)), "not text"),
    ],
    ids=["zip", "zstd", "png", "binary", "compressed binary"],
)
def test_a_file_that_cannot_be_read_is_not_said_to_have_no_cause(content, says, cli):
    done = cli("explain", input=content)
    assert (done.exit_code, done.stdout, says in done.stderr) == (2, "", True)


def test_empty_input_is_called_empty(cli):
    done = cli("explain", input="")
    assert (done.exit_code, "2>&1" in done.stderr) == (1, True)


def test_a_compressed_tar_of_logs_is_read(cli):
    Path("job.log").write_text("CUDA driver is a stub library\n")
    with tarfile.open("logs.tar.xz", "w:xz") as archive:
        archive.add("job.log")
    assert "stub-libcuda" in cli("explain", "logs.tar.xz").stdout


@pytest.mark.parametrize("between", [0, 40_000])
def test_success_clears_only_what_came_before_it(between):
    failure = "Could not load library libcudnn_cnn.so.9. Error: libcudnn_cnn.so.9: cannot open shared object file\n"
    success, filler = "Created device /job:localhost/replica:0/task:0/device:GPU:0\n", "step 1 ok\n" * between
    assert codes(failure + filler + success + filler) == []
    assert codes(failure + success + filler + failure + filler)[0] == "cuda-library-missing"


def test_another_pods_success_clears_nothing():
    waiting = "2m Warning FailedScheduling pod/worker 0/3 nodes are available: 3 Insufficient nvidia.com/gpu.\n"
    assert codes(waiting + "1m Normal Scheduled pod/launcher Successfully assigned default/launcher to n1")


def test_the_line_that_ran_counts_even_where_the_traceback_is_cut():
    frame = 'File "a.py", line 284, in _lazy_init\n    raise AssertionError("Torch not compiled with CUDA enabled")'
    assert codes(frame) == ["cpu-only-build"]


def test_a_taint_without_a_name_ranks_below_a_lack_of_gpus():
    ranked = codes("0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient nvidia.com/gpu.")
    assert ranked.index("missing-toleration") == 2


@pytest.mark.parametrize(
    "text",
    [
        "No module named 'torch'",
        "Warning: old pip\nImportError: No module named 'jax'",
        "OSError(\"No module named 'cupy'\")",
    ],
)
def test_a_missing_framework_however_it_is_reported(text):
    assert codes(text) == ["framework-missing"]


def test_a_log_that_was_rotated_by_truncation_is_read(cli):
    assert "stub-libcuda" in cli("explain", input=bytes(5000) + b"CUDA driver is a stub library\n").stdout
