"""The `agent-memory` command."""

import argparse
import codecs
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NoReturn

from agent_memory import onnx
from agent_memory.backfill import fill_embeddings
from agent_memory.database import EmbedFunction, connect
from agent_memory.embedder import model_name
from agent_memory.errors import Error
from agent_memory.importing import files, load
from agent_memory.importing.fields import FIELDS, IGNORE, Reading, snake_case
from agent_memory.importing.times import DATE_ORDERS

_LOCAL_SUBJECT = "me"
_EMBED_HELP = "module:function, from texts to vectors"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"agent-memory: {message}. See {self.prog} --help.\n")


def _setting(
    parser: argparse.ArgumentParser, name: str, help: str, default: str | None = None
) -> None:
    """An option that an environment variable can also give, as MCP hosts often prefer."""
    variable = f"AGENT_MEMORY_{name.upper()}"
    value = os.environ.get(variable, default)
    parser.add_argument(f"--{name}", default=value, help=f"{help} [{variable}]")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="agent-memory", description="Clients for the agent_memory extension.")
    commands = parser.add_subparsers(dest="command", required=True)
    mcp = commands.add_parser("mcp", help="serve a user's memory to an MCP host, over stdio")
    review = commands.add_parser("review", help="serve the reviewers' page on loopback")
    importer = commands.add_parser("import", help="bring in memories from a file")
    for command, run in (mcp, _mcp), (review, _review), (importer, _import):
        command.set_defaults(run=run, parser=command)
        _setting(command, "dsn", "a libpq connection string; by default, the PG* variables", "")
        _setting(command, "local", "instead, the directory of a store with a private server")
    for command in mcp, importer:
        _setting(command, "tenant", "the tenant; a local store has only one")

    _setting(mcp, "subject", f"whose memory it is; in a local store, {_LOCAL_SUBJECT} by default")
    _setting(mcp, "source", "the source of unconfirmed writes", "model_output")
    _setting(mcp, "session", "the session; by default, a new one")
    _setting(mcp, "embed", _EMBED_HELP)
    mcp.add_argument(
        "--no-confirm", dest="confirm", action="store_false", help="never ask the user to confirm"
    )
    review.add_argument("--port", type=int, default=8765, help="default 8765; 0 takes a free one")
    _add_import_options(importer)
    return parser


def _add_import_options(importer: argparse.ArgumentParser) -> None:
    add = importer.add_argument
    add("file", type=Path, help="CSV, JSON Lines, the MCP server's memory.jsonl or mem0's JSON")
    add("--dry-run", action="store_true", help="report what would happen, and store nothing")
    owner = importer.add_mutually_exclusive_group()
    owner.add_argument("--subject", help="whose the rows without a subject are")
    owner.add_argument("--shared", action="store_true", help="show such rows to the whole tenant")
    add("--source", help="the source of rows without one")
    add("--trusted", action="store_true", help="skip review; only for rows whose origin you know")
    add("--ttl", help="how long rows without an expiry last, such as '90 days'")
    add("--model", help="the model that made the file's embeddings")
    add("--embed", help=f"{_EMBED_HELP}, for memories without an embedding")
    add(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="NAME=FIELD",
        help=f"read a column as this field, put it into the metadata, or {IGNORE} it",
    )
    add("--date-order", choices=DATE_ORDERS, help="how to read 04/03/2026")
    add("--null", metavar="TEXT", help="what stands for an empty cell, such as NULL")
    add("--trim", action="store_true", help="remove the spaces around values")
    add("--encoding", type=_encoding, default="utf-8", help="default utf-8")


def _column(argument: str) -> tuple[str, str]:
    name, equals, field = argument.rpartition("=")
    if not equals or field not in (*FIELDS, IGNORE):
        choices = f"{', '.join(FIELDS)}, or {IGNORE}"
        raise argparse.ArgumentTypeError(f"expected NAME=FIELD, where FIELD is one of {choices}")
    return snake_case(name), field


def _encoding(argument: str) -> str:
    try:
        name = codecs.lookup(argument).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(error) from None
    # Spreadsheets start UTF-8 with a byte order mark.
    return "utf-8-sig" if name == "utf-8" else name


def _settle(options: argparse.Namespace) -> None:
    """Checks the options that depend on one another, and fills in a local store's defaults."""
    if options.local == "":
        options.parser.error("--local needs a directory")
    if options.local and options.dsn:
        options.parser.error("--local and --dsn, or their variables, name two stores")
    if options.local:
        # This needs Linux, which the other ways to connect do not.
        from agent_memory.local import TENANT

        if getattr(options, "tenant", None) not in (None, TENANT):
            options.parser.error(f"a local store's only tenant is {TENANT}")
        options.tenant = TENANT
    if "tenant" in options and options.tenant is None:
        options.parser.error("--tenant or --local is required")
    if options.command == "mcp" and options.subject is None:
        if not options.local:
            options.parser.error("--subject is required")
        options.subject = _LOCAL_SUBJECT


def _embed_function(name: str) -> EmbedFunction:
    try:
        # Standard output carries MCP's messages, so what the module prints must go elsewhere.
        with redirect_stdout(sys.stderr):
            function: EmbedFunction = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        hint = "Name it as module:function, and put the module on PYTHONPATH."
        raise Error(f"cannot load --embed {name}: {error}", hint) from None
    if not callable(function):
        raise Error(f"--embed {name} is not a function", "Name it as module:function.")
    return function


@contextmanager
def _store(options: argparse.Namespace, access: str) -> Iterator[tuple[str, EmbedFunction | None]]:
    """A connection string and an embedder. A local store stays open while they are in use."""
    embed = _embed_function(options.embed) if getattr(options, "embed", None) else None
    if not options.local:
        yield options.dsn, embed
        return
    from agent_memory.local import LocalServer

    with LocalServer(options.local) as server:
        # A store that has another model's embeddings is searched by keyword instead.
        wants_default = "embed" in options and embed is None and onnx.installed()
        if wants_default and server.embedding_model() in (None, onnx.MODEL):
            embed = onnx.LocalEmbedder()
        if embed and not getattr(options, "dry_run", False):
            with redirect_stdout(sys.stderr):
                server.use_embedder(embed, model_name(embed))
        yield server.conninfo(access), embed


def _mcp(options: argparse.Namespace) -> None:
    from agent_memory.mcp import Settings, create_server, new_session

    with _store(options, "agent") as (conninfo, embed):
        settings = Settings(
            tenant=options.tenant,
            subject=options.subject,
            source=options.source,
            session=new_session() if options.session is None else options.session,
            confirm=options.confirm,
            embed=embed,
        )
        create_server(conninfo, settings).run("stdio")


def _review(options: argparse.Namespace) -> None:
    from agent_memory.review.server import serve

    with _store(options, "reviewer") as (conninfo, _):
        serve(conninfo, options.port)


def _import(options: argparse.Namespace) -> None:
    reading = Reading(dict(options.column), options.date_order, options.null, options.trim)
    entries = files.read(options.file, options.encoding, reading, options.source)
    destination = load.Destination(
        options.tenant, options.subject, options.shared, options.trusted, options.ttl, options.model
    )
    with _store(options, "admin") as (conninfo, embed), connect(conninfo) as admin:
        report = load.load(admin, entries, destination, dry_run=options.dry_run)
        for problem in report.problems():
            print(problem, file=sys.stderr)
        if options.dry_run:
            print("A dry run, so nothing is stored.")
        print(*report.summary(), sep="\n")
        if embed and not options.dry_run:
            fill_embeddings(admin, options.tenant, embed, model_name(embed))
    if report.rejections:
        sys.exit(1)


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    _settle(options)
    try:
        options.run(options)
    except ModuleNotFoundError as error:
        sys.exit(f"agent-memory: {error}. Run pip install 'agent-memory-pg[{options.command}]'.")
    except Error as error:
        sys.exit(f"agent-memory: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
