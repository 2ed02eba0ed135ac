"""Turn declared options into Click options, with one `--help` section per group."""

from collections.abc import Callable, Container
from dataclasses import fields
from itertools import groupby
from typing import Any, override

import click

from bench.options.declare import format_flag, format_option_value


class SectionedOption(click.Option):
    section = "Options"


class SectionedCommand(click.Command):
    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        for section, params in groupby(
            listed, key=lambda p: getattr(p, "section", SectionedOption.section)
        ):
            with formatter.section(section):
                formatter.write_dl([r for p in params if (r := p.get_help_record(ctx))], col_max=26)


def _join_repeated_lists(
    _: click.Context, __: click.Parameter, lists: tuple[str, ...]
) -> str | None:
    """Merge `--drop a --drop b` into `a,b`."""
    return ",".join(lists) if lists else None


def _require_single_value(
    _: click.Context, __: click.Parameter, values: tuple[str, ...]
) -> str | None:
    if len(set(values)) > 1:
        raise click.BadParameter("it was given twice, but takes a single value.")
    return next(iter(values), None)


# Usually the last value wins. A user who repeats one of these expects both to apply, so reject it.
REPEAT_CALLBACKS = {"script": _require_single_value, "params": _require_single_value}


def add_option_flags(
    *groups: type[Any], exclude: Container[str] = (), repeatable: Container[str] = ()
) -> Callable[[click.Command], click.Command]:
    """Return a decorator that adds a flag to a command for each option in `groups`.

    Flags default to `None`, so that only those on the command line override a suite.
    """

    def add_flags(command: click.Command) -> click.Command:
        flags = []
        for group in groups:
            for item in (item for item in fields(group) if item.name not in exclude):
                help_text = item.metadata["help"]
                if item.default and item.default != "{}":
                    help_text += f" [default: {format_option_value(item.default)}]"
                if item.name in repeatable:
                    help_text += " Repeat it for more tables."
                callback = (
                    _join_repeated_lists if item.default == () else REPEAT_CALLBACKS.get(item.name)
                )
                option = SectionedOption(
                    [format_flag(item.name)],
                    default=None,
                    is_flag=item.default is False or None,
                    multiple=item.name in repeatable or bool(callback),
                    callback=callback,
                    metavar=item.metadata["metavar"],
                    help=help_text,
                )
                option.section = group.__doc__ or ""
                flags.append(option)
        arguments = [param for param in command.params if isinstance(param, click.Argument)]
        command.params = [*arguments, *flags, *command.params[len(arguments) :]]
        return command

    return add_flags
