"""The `agent-memory` command."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from agent_memory.database import EmbedFunction
from agent_memory.errors import Error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"agent-memory: {message}. See {self.prog} --help.\n")


def _setting(
    parser: argparse.ArgumentParser, name: str, help: str, default: str | None, *, required: bool
) -> None:
    """An option that an environment variable can also give, as MCP hosts often prefer."""
    variable = f"AGENT_MEMORY_{name.upper()}"
    value = os.environ.get(variable, default)
    parser.add_argument(
        f"--{name}", default=value, required=required and value is None, help=f"{help} [{variable}]"
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="agent-memory", description="Clients for the agent_memory extension.")
    commands = parser.add_subparsers(dest="command", required=True)
    mcp = commands.add_parser("mcp", help="serve remember, recall and forget over stdio")
    mcp.set_defaults(run=_mcp)
    review = commands.add_parser("review", help="serve the reviewers' page on loopback")
    review.set_defaults(run=_review)
    for command in mcp, review:
        about = "a libpq connection string; by default, the PG* variables"
        _setting(command, "dsn", about, "", required=False)

    _setting(mcp, "tenant", "the tenant", None, required=True)
    _setting(mcp, "subject", "whose memory it is", None, required=True)
    _setting(mcp, "source", "the source of unconfirmed writes", "model_output", required=False)
    _setting(mcp, "session", "the session; by default, a new one", None, required=False)
    _setting(mcp, "embed", "module:function, from texts to vectors", None, required=False)
    mcp.add_argument(
        "--no-confirm", dest="confirm", action="store_false", help="never ask the user to confirm"
    )
    review.add_argument("--port", type=int, default=8765, help="default 8765; 0 takes a free one")
    return parser


def _embed_function(name: str) -> EmbedFunction:
    try:
        function: EmbedFunction = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        hint = "Name it as module:function, and put the module on PYTHONPATH."
        raise Error(f"cannot load --embed {name}: {error}", hint) from None
    if not callable(function):
        raise Error(f"--embed {name} is not a function", "Name it as module:function.")
    return function


def _mcp(options: argparse.Namespace) -> None:
    from agent_memory.mcp import Settings, create_server, new_session

    settings = Settings(
        tenant=options.tenant,
        subject=options.subject,
        source=options.source,
        session=new_session() if options.session is None else options.session,
        confirm=options.confirm,
        embed=_embed_function(options.embed) if options.embed else None,
    )
    create_server(options.dsn, settings).run("stdio")


def _review(options: argparse.Namespace) -> None:
    from agent_memory.review.server import serve

    serve(options.dsn, options.port)


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except ModuleNotFoundError as error:
        sys.exit(f"agent-memory: {error}. Run pip install 'agent-memory-pg[{options.command}]'.")
    except Error as error:
        sys.exit(f"agent-memory: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
