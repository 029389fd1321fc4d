"""Finding passwords and tokens, so that they stay out of messages, reprs, images and source trees."""

from __future__ import annotations

import re
from typing import Any

_VARIABLE = r"\$\{\w+\}"  # pip and uv expand it, so the line itself contains no secret
# User info in a URL that is not secret: a variable, or a well-known user name for git or a keyring.
_PUBLIC_USER = (
    rf"git|aws|__token__|oauth2accesstoken|VssSessionToken|([^:@/\s]*:)?{_VARIABLE}|{_VARIABLE}:(x-oauth-basic)?"
)
_IN_URLS = (
    rf"(://)(?!(?:{_PUBLIC_USER})@)(?!(?<=ssh://)[\w.-]+@)[^/\s]+(?=@(?!sha256:))",
    rf"(://[^/\s]+/t/)(?!{_VARIABLE})[^/\s]+",  # conda's token
    rf"(?i)([?&][\w-]*(?:token|key|sig|secret|password|credential)\w*=)(?!{_VARIABLE})[^&\s`'\"#]+",
)
# A secret in the `repr` of a dict of environment variables.
_IN_VARIABLES = r"""('\w*(?:TOKEN|SECRET|PASSWORD|_PAT|(?:API|ACCESS|SECRET)_?KEY)': ['"])[^'"$<][^'"]{5,}"""


def without_credentials(text: str) -> str:
    for pattern in _IN_URLS if "://" in text else ():
        text = re.sub(pattern, r"\1***", text)
    return re.sub(_IN_VARIABLES, r"\1***", text) if "': " in text else text


def has_credentials(text: str) -> bool:
    return without_credentials(text) != text


def masked_repr(record: Any) -> str:
    """A dataclass `__repr__` that masks credentials, because tracebacks and notebooks display it."""
    fields = ", ".join(f"{name}={getattr(record, name)!r}" for name in record.__dataclass_fields__)
    return without_credentials(f"{type(record).__name__}({fields})")
