"""Keeps credentials out of the lines that `explain` quotes, because people paste its output into tickets."""

from __future__ import annotations

import re

REDACTED = "[redacted]"
_MASK = b"\0"

_SECRET_NAME = (
    rb"(?i:token|secret|passw(?:or)?d|passphrase|credentials?|signature|(?<![a-z])(?:sig|auth)|[_-](?:pwd|pass|pat|pw)"
    rb"|(?:api|access|account|secret|private)key|(?:(?<!resource)[_-]|[?&])key(?:[_-]?id|-data)?)"
    rb"|(?:TOKEN|SECRET|_KEY|PASSWORD|_PAT)_[A-Z0-9_]{1,30}|(?<![A-Za-z])PAT|(?:PG|SSH|DB|MYSQL)PASS"
)
# A secret's value, but not a tokenizer's `</s>`. It may be wrapped in `b'...'`, bash's `$'...'` or `SecretStr('...')`.
_VALUE = rb"""(?!["']?<)(?:[b$]|\w{1,20}\()??("[^"\r\n]+"|'[^'\r\n]+'|(?![b$]["']|\w{1,20}\(["'])[^\s"'&]+)"""
_SPACE = rb"""[ \t]{1,40}["']?"""
_NOT_A_WORD = rb"""(?=[^\s"']{0,200}[0-9]|[a-z]{0,200}[A-Z][\w-]{0,200}[A-Z])"""  # it has a digit, or two capitals
_NOT_PROSE = rb"(?!(?:is|was|not|must|env\w*|variable|missing|required|found)\b)"
# In each pattern, the last group is the secret.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        rb"://[^\s/:]{0,200}:(?![0-9]{1,5}/)(\S{1,500})@(?=[\w\[-])",  # a URL's password
        rb"://([^\s/:@]{16,500})[:@](?![0-9]{1,5}\b)(?:(?<=@)|[^\s/@]{0,100}@)",  # a token as a URL's user
        rb"://(?:[^\s/]{1,200}/t|hooks\.slack\.com/services/\w+/\w+)/([\w-]{8,})",  # conda's token, and a webhook
        rb"(?:" + _SECRET_NAME + rb""")["']?(?: {0,3}=>?|:(?= {0,40}\S{6})) {0,40}(?!Bearer |Basic )""" + _VALUE,
        rb"(?:" + _SECRET_NAME + rb""")["']?,\s{0,40}["']?(?i:value)["']?: ?""" + _VALUE,  # a container's `env`
        rb"(?:--[\w-]{0,40}|aws_secret_access)(?:" + _SECRET_NAME + rb""") +(?!-)""" + _VALUE,
        # A value after a space, as in a Dockerfile's ENV. A plain word counts only after an upper-case variable name.
        rb"(?:" + _SECRET_NAME + rb")" + _SPACE + _NOT_A_WORD + rb"""([\w+=~!@#$%^*][^\s"']{5,})""",
        rb"(?:[A-Z]_(?:TOKEN|SECRET|PASSWORD|PAT)|API_?KEY)" + _SPACE + _NOT_PROSE + rb"""([^\s"']{4,})""",
        rb"\bmachine \S{1,200}\s{1,40}login \S{1,200}\s{1,40}password (\S+)",
        # In other programs, `-p` is a port or a partition.
        rb"\b(?:mysql\w{0,10}|mariadb[\w-]{0,10}|7z[ar]?|(?:un)?rar) (?:[^\r\n]{0,200}? )??-p" + _VALUE,
        rb"\b(?:sshpass|twine|mongo\w{0,10}) (?:[^\r\n]{0,200}? )??-p ?" + _VALUE,
        rb"\bredis-cli (?:[^\r\n]{0,200}? )??-a " + _VALUE,
        rb"""(?<![^\s"'])-p(?=[^\s"']{0,200}[A-Z]|[a-z]{1,200}[0-9])(?!(?i:gpu|[a-z]{1,3}[0-9]{1,3})\b)([^\s"']{6,})""",
        rb"(?:" + _SECRET_NAME + rb""")["'], ?("[^"\r\n]{6,}"|'[^'\r\n]{6,}')""",  # in a list or a tuple
        rb"""(?:(?i:authorization)["']?[:=] ?["']?(?:[A-Za-z-]{3,20} )?|\bBearer )([^\s"']{6,})""",
        rb"""(?i:cookie)["']?: ?["']?((?:[^\s"';]+; ){0,40}[^\s"']+)""",
        rb"\s(?:-u|--user)[ =](?![0-9]+:)[^\s:]{1,100}:([^\s/]+)\s",  # curl
        rb" login(?: [^\r\n]{0,100} -p| -p| (?=[0-9a-f]{40})) ?(\S+)",  # docker and wandb
        # Tokens that their issuers mark with a prefix, and JSON Web Tokens.
        rb"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|sk-(?=[\w-]*[A-Z])|xox[a-z]-|nvapi-|pypi-|dckr_pat_|wandb_v1_)[\w-]{16,})",
        rb"\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,}\.[\w.-]{8,})",
        rb"(?s)BEGIN [A-Z ]{0,20}PRIVATE KEY-----(.*?)(?:-----END|\Z)",
    )
]


def masked(text: bytes) -> bytes:
    """Blank out each secret, keeping the length so that offsets into the text stay valid."""
    result = bytearray(text.replace(_MASK, b" "))
    for pattern in _SECRETS:
        for match in pattern.finditer(text):
            start, end = match.span(pattern.groups)
            result[start:end] = _MASK * (end - start)
    return bytes(result)


def shown(masked_text: bytes) -> str:
    return re.sub(r"\0+", REDACTED, masked_text.decode(errors="replace"))


def redact(text: str) -> str:
    return shown(masked(text.encode(errors="replace")))
