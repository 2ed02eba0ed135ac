"""Redact keys, tokens and passwords from what SameFit prints and stores."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

REDACTED = "***"
MIN_SECRET_LENGTH = 8  # a shorter value may be an ordinary word, and is redacted only by its name

Span = tuple[int, int]

_SECRET_NAME_PART = re.compile(
    r"(?!monkey|bypass|compass)\w*(key|token|pass|password|passwd|passphrase|secret|credential)s?"
    r"|pwd|auth|authorization"
)
_NON_SECRET_NAME = re.compile(r"(max|min|num|n) .*|.* (file|path|dir|dim|size|length|column|count)")
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{3,80})"
_URL_PASSWORD = re.compile(r"://(?:[^\s/:@]*:)?(?P<value>[^\s/]+)@")
_QUOTED_ASSIGNMENT = re.compile(
    rf"""{_NAME}['"]?\]? ?[:=] ?(?P<quote>['"])(?P<value>.{{1,4000}}?)(?P=quote)"""
)
# Applied only to command lines: a log has too many lines like `tokens: 512`.
_UNQUOTED_ASSIGNMENT = re.compile(
    rf"""{_NAME}[:=] ?(?=(?:(?:Bearer|Basic) )?(?P<value>[^\s;&'"]+))"""
)


def is_secret_name(name: str) -> bool:
    parts = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return any(map(_SECRET_NAME_PART.fullmatch, parts)) and not _NON_SECRET_NAME.fullmatch(
        " ".join(parts)
    )


def redact_arguments(arguments: Sequence[str]) -> list[str]:
    """Return a command line without the values of `--api-key X`, `token=X` and the like."""
    return [
        _redact_spans(*each)
        for each in zip(arguments, _iter_secret_spans_by_argument(arguments), strict=True)
    ]


def redact_log(text: str, arguments: Sequence[str]) -> str:
    """Return a process's output `text` without the secrets in `arguments` and the environment."""
    secrets = [
        value for name, value in os.environ.items() if is_secret_name(name) and name != "PWD"
    ]
    for index, spans in enumerate(_iter_secret_spans_by_argument(arguments)):
        for start, end in spans:
            secrets.append(value := arguments[index][start:end])
            name = arguments[index][:start] or arguments[index - 1]
            text = re.sub(
                rf"({re.escape(name)}\W{{0,4}}){re.escape(value)}", rf"\1{REDACTED}", text
            )
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, REDACTED).replace(repr(secret)[1:-1], REDACTED)
    return redact_text(text)


def redact_text(text: str) -> str:
    """Return `text` without URL passwords and quoted values assigned to secret names."""
    return _redact_spans(text, _find_secret_spans(text, _URL_PASSWORD, _QUOTED_ASSIGNMENT))


def redact_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return a case's options, or its grid values, with secret backend parameters redacted."""
    redacted = options | _redact_secret_values({key: options[key] for key in options if "." in key})
    if "params" in options:
        redacted["params"] = json.dumps(
            _redact_secret_values(json.loads(options["params"])), sort_keys=True
        )
    return redacted


def _redact_secret_values(values: dict[str, Any]) -> dict[str, Any]:
    def redact_value(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _redact_secret_values(value)
        if is_secret_name(name.rpartition(".")[2]) and not isinstance(value, bool | None):
            return REDACTED
        return redact_arguments([value])[0] if isinstance(value, str) else value

    return {name: redact_value(name, value) for name, value in values.items()}


def _iter_secret_spans_by_argument(arguments: Sequence[str]) -> Iterator[list[Span]]:
    """Yield, for each argument, the `(start, end)` spans that hold a secret."""
    secret_flag = ""
    for argument in arguments:
        name, equals_sign, value = argument.partition("=")
        if secret_flag and not re.match(r"--|-\w$", argument):
            yield [(0, len(argument))]
            secret_flag = secret_flag if secret_flag.endswith("s") else ""  # --api-keys A B
        elif equals_sign and re.fullmatch(r"[\w.+-]+", name) and is_secret_name(name):
            yield [(len(name) + 1, len(argument))] if value else []
            secret_flag = ""
        else:
            yield _find_secret_spans(
                argument, _URL_PASSWORD, _QUOTED_ASSIGNMENT, _UNQUOTED_ASSIGNMENT
            )
            secret_flag = (
                argument
                if argument.startswith("-") and not equals_sign and is_secret_name(name)
                else ""
            )


def _find_secret_spans(text: str, *patterns: re.Pattern[str]) -> list[Span]:
    matches = (match for pattern in patterns for match in pattern.finditer(text))
    return [m.span("value") for m in matches if m.re is _URL_PASSWORD or is_secret_name(m["name"])]


def _redact_spans(text: str, spans: list[Span]) -> str:
    parts, position = [], 0
    for start, end in sorted(spans):
        parts += [text[position:start], REDACTED] if start >= position else []
        position = max(position, end)
    return "".join([*parts, text[position:]])
