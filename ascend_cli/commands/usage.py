"""A command's help, with its arguments as their metavars write them."""

from typing import Any

from typer.core import TyperCommand


class PlainCommand(TyperCommand):
    """Typer would put further brackets round each metavar, and a Python type after it."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(argument.metavar for argument in self._arguments(ctx))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (p.get_help_record(ctx) for p in self.get_params(ctx) if p.param_type_name == "option")
        arguments = [(argument.metavar, argument.help) for argument in self._arguments(ctx)]
        for title, rows in (("Arguments", arguments), ("Options", list(filter(None, options)))):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self, ctx: Any) -> list[Any]:
        return [p for p in self.get_params(ctx) if p.param_type_name == "argument"]
