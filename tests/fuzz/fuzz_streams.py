"""Each wire's parser, chosen by the input's first byte. `FUZZ_WIRE` keeps a run to one of them.

A stream ends in a finish or a `ProviderError`, keeps to the grammar of parts, and reads the same however it is
split. Whatever it leaves in a session can be stored, and can be put into a later request on every wire.
"""

import json
import os
import random
from pathlib import Path

from pydantic_core import to_json

from agentls.providers.models import _labelled
from agentls.providers.text_tools import FencedCalls
from agentls.providers.think_tags import TaggedReasoning
from agentls.providers.transcript import Transcript
from agentls.providers.types import ProviderError, UserEntry
from agentls.providers.wires import wire_for
from agentls.testing.model import WIRES
from tests.fuzz.pieces import split
from tests.providers.driver import PREAMBLE, Heard, model_from

NAMES = [os.environ["FUZZ_WIRE"]] if "FUZZ_WIRE" in os.environ else list(WIRES)
MODELS = [model_from(f'model = "llamacpp/test"\nproviders.llamacpp.wire = "{wire}"') for wire in WIRES]


def samples(wire):
    """The synthetic fixture, and the start and end of each recording if `AGENTLS_RECORDINGS` is set."""
    yield (Path(__file__).parents[1] / "providers/fixtures" / f"{wire}.sse").read_bytes()
    for path in sorted(Path(os.environ.get("AGENTLS_RECORDINGS", os.devnull), wire).glob("*.json")):
        for exchange in json.loads(path.read_bytes())["exchanges"]:
            lines = [line for line in exchange["response"]["body"].splitlines() if not line.startswith("event:")]
            yield "\n".join(lines if len(lines) < 48 else lines[:24] + lines[-24:]).encode()[:30_000]


def values_in(value):
    """Every place in a JSON value, as its holder and its key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from values_in(value[key])


def events_in(data):
    for line in data.splitlines():
        try:
            yield json.loads(line.removeprefix(b"data:"))
        except (ValueError, RecursionError):
            continue


SEEDS = [bytes([number]) + sample for number, wire in enumerate(NAMES) for sample in samples(wire)]
KNOWN = [(key, json.dumps(holder[key])) for seed in SEEDS for holder, key in values_in(list(events_in(seed[1:])))]
ODD = [None, True, 0, -1, 1.5, 10**30, float("nan"), "", " ", "{", "}", "{}", "\ud83d", "\ude00", [], {}, [{}], [None]]
ODD += ["<think>", "</think>", "<", "\n```tool read\n", "\n```\n", "```", "[" * 300, {"\ud83d": 1}]
WORDS = [b"data: ", b"\n\n", b"\r", b"event: error\n", b"data: [DONE]\n\n", b"\xef\xbb\xbf", b"\\ud83d"]


def mutate(data, max_size, seed):
    """Changed bytes seldom stay JSON, so most mutations change a value, or add or drop one."""
    import atheris

    choose = random.Random(seed)
    events = list(events_in(data[1:]))
    if not events or choose.random() < 0.15:
        return atheris.Mutate(data, max_size)
    for _ in range(choose.randint(1, 3)):
        holder, key = choose.choice(list(values_in(events)) or [([None], 0)])
        known_key, known = choose.choice(KNOWN)
        match choose.randrange(6):
            case 0 | 1:
                holder[key] = json.loads(json.dumps(choose.choice(ODD)))
            case 2:
                del holder[key]
            case 3:
                holder[known_key if isinstance(holder, dict) and isinstance(known_key, str) else key] = json.loads(
                    known
                )
            case 4:
                holder[key] = json.loads(choose.choice([text for name, text in KNOWN if name == key] or [known]))
            case 5:
                events.insert(
                    choose.randint(0, len(events)), choose.choice(list(events_in(choose.choice(SEEDS))) or [0])
                )
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + choose.choice(["", "data: [DONE]\n\n"])
    return (data[:1] + body.encode())[:max_size]


def read(wire, pieces, fenced):
    parser, heard = wire_for(MODELS[WIRES.index(wire)]).parser(), Heard()
    convert = FencedCalls().convert if fenced else TaggedReasoning(None).convert
    for piece in [*filter(None, pieces), b""]:
        try:
            parser.feed(piece) if piece else parser.close()
        except ProviderError as error:
            heard.error = error
        for event in _labelled(convert(parser.take()), {}, {"wire": wire}):
            to_json(event)
            heard.take(event)
        if parser.done or heard.error:
            break
    assert bool(heard.finish) != bool(heard.error)
    if heard.finish and heard.finish.reason == "stop":
        assert all(part["ended"] for part in heard.parts.values())
    return heard


def meaning(heard):
    return to_json([list(heard.parts.values()), heard.tokens, heard.finish, heard.error and heard.error.kind])


def check(data):
    wire, body = NAMES[sum(data[:1]) % len(NAMES)], data[1:]
    for fenced in (True, False) if b"```" in body else (False,):
        heard = read(wire, [body], fenced)
        assert meaning(read(wire, split(body), fenced)) == meaning(heard)
    for model in MODELS:
        history = [UserEntry("Hello."), heard.entry(model.id), UserEntry("And?")]
        json.loads(Transcript(model).request(PREAMBLE, tail=history))
