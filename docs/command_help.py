"""A MkDocs hook that puts the `--help` of every command in place of a marker."""

import argparse
import functools
from collections.abc import Iterator

from mmcanon.cli import _parser

MARKER = "<!-- commands -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARKER, "\n".join(_sections(_parser()))) if MARKER in markdown else markdown


def _sections(parser: argparse.ArgumentParser, name: str = "mmcanon") -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, command in action.choices.items():
                command.formatter_class = functools.partial(command.formatter_class, width=90)
                yield f"## {name} {word}\n\n```text\n{command.format_help()}```\n"
                yield from _sections(command, f"{name} {word}")
