"""Writes everything that is derived from the protocol's types. Run `python -m protocol.generate` at the root."""

import json
from pathlib import Path

from protocol.generate import openrpc, reference, typescript

ROOT = Path(__file__).parents[2]


def outputs() -> dict[Path, str]:
    """Each generated file, with the text that it should hold."""
    document = openrpc.document()
    return {
        ROOT / "protocol/agentls_protocol/openrpc.json": json.dumps(document, indent=1) + "\n",
        ROOT / "docs/protocol.md": reference.page(document),
        ROOT / "editor_clients/vscode/src/protocol.ts": typescript.module(document),
    }
