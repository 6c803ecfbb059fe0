"""One HTML file that needs no network and runs no script."""

import time

import jinja2

from ascend_cli import __version__
from ascend_cli.reports.blocks import Document
from ascend_cli.reports.plots import draw
from ascend_cli.secrets import redact
from ascend_cli.textfile import clean


def render_html(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ascend_cli.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: redact(clean(value)) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        document=document,
        draw=draw,
        kind=lambda block: type(block).__name__,
        version=__version__,
        written=time.strftime("%Y-%m-%d %H:%M:%S %Z"),
    )
