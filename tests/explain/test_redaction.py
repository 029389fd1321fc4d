"""What `explain` quotes is safe to paste. The secrets here are made up."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import SiteError, resolve
from gpuflow.explain.diagnosis import explain_text
from gpuflow.explain.redaction import REDACTED, redact
from tests.explain.messages import FIRST
from tests.support.clusters import point_at

ERROR = "CUDA driver is a stub library"
SECRET = "Zq7" * 14
FORMS = [
    "HF_TOKEN=%s",
    "export AWS_SECRET_ACCESS_KEY='%s/a b'",
    "WANDB_KEY=%s",
    "DB_PASSWORD: %s",
    '{"api_key": "%s"}',
    "{'name': 'HF_TOKEN', 'value': '%s'}",
    "--hf-token %s",
    "['--password', '%s']",
    "--auth-token=%s",
    "https://user:%s@example.invalid/simple",
    "postgres://me:p@ss/%s@db:5432/a",
    "https://%s@example.invalid/a.git",
    "https://%s:x-oauth-basic@example.invalid",
    "https://example.invalid/a?X-Amz-Signature=%s&b=1",
    "https://example.invalid/a?sv=1&sig=%s",
    "AccountKey=%s==;",
    "Authorization: Bearer %s",
    "-H 'authorization: Basic %s'",
    "curl -u me:%s example.invalid",
    "docker login example.invalid -u me -p %s",
    "token=b'%s'",
    "HF_TOKEN=$'%s'",
    "password=SecretStr('%s')",
    "Authorization: Api-Key %s",
    "Cookie: a=b; session=%s",
    "EnvVar{Name:HF_TOKEN,Value:%s}",
    "--wandb-key %s",
    "https://example.invalid/a?key=%s",
    "SECRET_KEY_BASE=%s",
    "postgres://me@corp:%s@db",
    "https://conda.example.invalid/t/%s/main",
    "aws configure set aws_secret_access_key %s",
    "('api_key', '%s')",
    "GITHUB_PAT=%s",
    "GH_PAT_READ: %s",
    "PGPASS=%s",
    "mysql -u me -p%s db",
    "backup -h db -p%s",
    "sshpass -p %s ssh host",
    "twine upload -u me -p '%s'",
    "redis-cli -h db -a %s",
    "APIKEY %s",
    "ENV HF_TOKEN %s",
    "api-key\t%s",
    "machine example.invalid login me password %s",
    "hf_%s",
    "ghp_%s",
    "sk-proj-%s",
    "eyJhbGciOiJIUzI1NiJ9.%s.abcdefgh",
    "-----BEGIN PRIVATE KEY----- %s -----END PRIVATE KEY-----",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_redacted_on_either_side_of_the_error(form, cli):
    for line in (f"{form % SECRET} {ERROR}", f"{ERROR} {form % SECRET}"):
        for flags in ([], ["--json"]):
            printed = cli("explain", *flags, input=line).stdout
            assert ("Zq7" in printed, REDACTED in printed, ERROR in printed) == (False, True, True), printed


@given(st.sampled_from(FORMS), st.integers(0, 420), st.integers(1, 10), st.booleans())
def test_no_cut_of_a_long_line_leaves_part_of_a_secret(form, gap, length, is_before):
    parts = [form % (SECRET * length), "." * gap, ERROR]
    (cause,) = explain_text(" ".join(parts if is_before else reversed(parts)))
    assert not any(piece in json.dumps(cause.to_dict()) for piece in ("Zq", "q7", "7Z"))


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=512 tokenizer=/models/a PWD=/app key=nvidia.com/gpu bypass=1",
        "NVIDIA_VISIBLE_DEVICES=GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa",
        "backward pass: libcudnn.so.8: no such file; no token: CUDA error; eos_token=</s> resource_key=amd.com/gpu",
        "/opt/sk-learn-experiments-2024/ me@gpu-login srun -p gpu",
        "mkdir -p /data; gcc -pthread -pedantic; sbatch -pgpu -pa100 -p gpu-H100; docker run -p8080:80",
        "PATH=/a COMPAT=1 invalid token provided; HF_TOKEN is not set; password authentication failed",
        "undefined symbol: _ZN3c104cuda9SetDeviceEi",
        "https://example.invalid:8443/whl/cu124 docker://example.invalid:5000/app@sha256:0123456789abcdef",
        "git+ssh://git@example.invalid/a.git@v1 docker run -u 1000:1000 app",
    ],
)
def test_evidence_that_is_not_secret_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize("form", ["GITHUB_PAT=%s", "mysql -p%s", "APIKEY %s", "machine a login b password %s"])
def test_a_secret_that_looks_like_a_word_is_redacted_by_its_context(form):
    assert redact(form % "swordfish") == form % REDACTED


def test_no_known_message_is_redacted():
    assert [message for message in map(str, FIRST) if REDACTED in redact(message)] == []


ESCAPES = "\x1b]0;title\x07\x9b2J\x1bc"


def has_escapes(text):
    return any(mark in text for mark in "\x1b\x07\x9b")


def test_no_message_passes_on_escapes_from_a_file(cli):
    Path("a.yaml").write_text(
        "spec: {containers: [{resources: {limits: {nvidia.com/gpu: " + json.dumps(f"1.5\n{ESCAPES}") + "}}}]}"
    )
    Path(f"{ESCAPES}.yml").write_text("dependencies: [numpy]")
    for arguments in (["lint", "a.yaml"], ["fit", "a.yaml"], ["explain"], ["vendor"], ["lint", f"b\n{ESCAPES}"]):
        assert not has_escapes(cli(*arguments, input=f"{ERROR} {ESCAPES}", color=False).output), arguments
    Path("gpuflow.toml").write_text("[sites.a]\npreset = " + json.dumps(f"x\n{ESCAPES}"))
    with pytest.raises(SiteError) as raised:
        resolve(1)
    assert ("\\x1b]0;title" in str(raised.value), has_escapes(cli("plan").output)) == (True, False)


def test_no_message_passes_on_escapes_from_a_server(cli):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(500)
            self.end_headers()
            self.wfile.write(json.dumps({"message": f"{ESCAPES}\n{ESCAPES}"}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        point_at(server.server_port)
        done = cli("explain", "--pod", "a")
        server.shutdown()
    assert ("\\x1b]0;title" in done.stderr, has_escapes(done.stderr)) == (True, False)
