"""Rewrite the flags in a message as keywords, for callers of the Python API.

Messages are written once, with flags. At the API's boundary, `--date-order ymd` becomes
`date_order='ymd'`, a switch becomes `prove_whole=True`, and a flag without a value becomes its
keyword in backticks.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Any

from bench.errors import BackendError, InputError
from bench.options.groups import Options, RunOptions

_OPTIONS = {option.name: option for option in (*fields(Options), *fields(RunOptions))}
# The API's other parameters that are also flags.
_KEYWORDS = {*_OPTIONS, "backend", "figures", "grid", "html"}

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
# A user's script has flags of its own, in its command line and in its error output.
_SCRIPT_TEXT = r"\.py\b.*?(?: failed: .*| took over| trained nothing)"
# The message of an exception that a plug-in or a library raised.
_FOREIGN_ERROR = r"^\w*(?:Error|Exception): .*"
_FLAG = r"(?<![\w/.=-])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
# Up to the next space, without trailing punctuation.
_TOKEN = r"""(?!--)[^\s'"`]*[^\s'"`.,;:?!)]"""
_PATTERN = re.compile(
    rf"{_QUOTED}|`[^`\n]*`|{_SCRIPT_TEXT}|{_FOREIGN_ERROR}"
    rf"|{_FLAG}(?:(?P<separator>[ =])(?:(?P<quoted>{_QUOTED})|(?P<token>{_TOKEN})))?"
)
_PLACEHOLDER = re.compile(r"[A-Z][A-Z0-9_@,=;]*(\.[a-z]+)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


def convert_cli_flags_to_keywords(message: str) -> str:
    """Return `message` with keywords instead of flags. Quoted text is left unchanged."""
    return _PATTERN.sub(_convert_flag_match, message)


def convert_cli_flags_in_errors[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` so that its `InputError` or `BackendError` names keywords."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (InputError, BackendError) as error:
            # Edit it in place, which keeps its type, attributes and traceback.
            message = convert_cli_flags_to_keywords(error.args[-1])
            error.args = (*error.args[:-1], message)
            if isinstance(error, BackendError):
                error.reason = message
            raise

    return wrapper


def warn_with_flags_as_keywords(message: str) -> None:
    warnings.warn(convert_cli_flags_to_keywords(message), stacklevel=2)


def _convert_flag_match(match: re.Match[str]) -> str:
    keyword = (match["name"] or "").replace("-", "_")
    if keyword not in _KEYWORDS:
        return match[0]
    option = _OPTIONS.get(keyword)
    following_text = match.string[match.end("name") : match.end()]
    if option and option.default is False:
        return f"{keyword}=True{following_text}"
    if match["quoted"]:
        return f"{keyword}={match['quoted']}"
    if token := match["token"]:
        if _NUMBER.fullmatch(token) and _is_valid_constrained_value(option, token):
            return f"{keyword}={token}"
        is_explicit = match["separator"] == "=" or _PLACEHOLDER.fullmatch(token)
        if is_explicit or _is_valid_constrained_value(option, token):
            return f"{keyword}={token!r}"
    return f"`{keyword}`{following_text}"


def _is_valid_constrained_value(option: Field[Any] | None, token: str) -> bool:
    """Return whether `token` is a number or a choice that `option` accepts."""
    if option is None:
        return False
    if _is_valid_option_value(option, "any text"):
        # A free-text option accepts the sentence's next word too, so trust only its metavar.
        return token in option.metadata["metavar"].split("|")
    return _is_valid_option_value(option, token)


def _is_valid_option_value(option: Field[Any], text: str) -> bool:
    try:
        option.metadata["parse"](text)
    except (ValueError, TypeError):
        return False
    return True
