import copy
import json

import pytest

from protocol.generate import openrpc
from tests.releases import each_release
from tests.releases.protocol import breaks

TEXT = {"type": "string"}


@pytest.fixture(scope="module")
def present():
    return openrpc.document()


@each_release
def test_the_protocol_has_only_grown_since_the_release(present, release):
    assert breaks(json.loads((release / "protocol.json").read_text()), present) == []


@each_release
def test_its_error_types_stay(present, release):
    assert set((release / "errors.txt").read_text().split()) - present["x-errors"].keys() == set()


class Draft:
    """A copy of the document to change."""

    def __init__(self, document):
        self.document = copy.deepcopy(document)
        self.types = self.document["components"]["schemas"]

    def method(self, name):
        return next(method for method in self.document["methods"] if method["name"] == name)

    def field(self, owner, name):
        return self.types[owner]["properties"][name]

    def add(self, owner, name, schema=TEXT, *, required=False):
        self.types[owner]["properties"][name] = schema
        self.types[owner]["required"] += [name] * required

    def remove(self, owner, name):
        return self.types[owner]["properties"].pop(name)

    def parts(self):
        return self.field("AssistantMessage", "parts")["items"]["anyOf"]


BREAKS = {
    "the method session.fork is gone": lambda d: d.document["methods"].remove(d.method("session.fork")),
    "the method ask.list is gone": lambda d: d.method("ask.list").update(name="asks.list"),
    "the event notice is gone": lambda d: d.document["x-events"].pop("notice"),
    "session.get: its access": lambda d: d.method("session.get").update({"x-access": "full"}),
    "session.prompt.allow is gone": lambda d: d.remove("PromptParams", "allow"),
    "session.get result.title is gone": lambda d: d.add("Session", "name", d.remove("Session", "title")),
    "parts[].callId is gone": lambda d: d.remove("ToolPart", "callId"),
    "initialize.access is gone": lambda d: d.remove("InitializationOptions", "access"),
    "session.prompt.why is now required": lambda d: d.add("PromptParams", "why", required=True),
    "session.create.title is now required": lambda d: d.types["CreateParams"]["required"].append("title"),
    "editor.save result.why is now required": lambda d: d.add("Saved", "why", required=True),
    "session.get result.title may now be missing": lambda d: d.types["Session"]["required"].remove("title"),
    "session.get result.created: its type": lambda d: d.field("Session", "created").update(type="string"),
    "session.prompt.allow[]: its type": lambda d: d.field("PromptParams", "allow")["items"].update(type="integer"),
    "notice.message: it can now be null": lambda d: d.add("Notice", "message", {"anyOf": [TEXT, {"type": "null"}]}),
    "session.get result: its type": lambda d: d.method("session.get").update(result=d.method("ask.list")["result"]),
    "parts[]: it can no longer be": lambda d: d.parts().pop(0),
    "session.prompt.delivery: its values": lambda d: d.field("PromptParams", "delivery")["enum"].pop(),
    "session.get result.status: its values": lambda d: d.field("Session", "status")["anyOf"][0]["enum"].pop(),
    "session.prompt.run: its default": lambda d: d.field("PromptParams", "run").update(default=False),
    "session.list.limit: its maximum": lambda d: d.field("ListParams", "limit").update(maximum=10),
    "session.prompt.text: its maxLength": lambda d: d.field("PromptParams", "text").update(maxLength=10),
}

ADDITIONS = {
    "a method": lambda d: d.document["methods"].append(d.method("session.get") | {"name": "session.peek"}),
    "an event": lambda d: d.document["x-events"].update(hint=d.document["x-events"]["notice"]),
    "an optional param": lambda d: d.add("PromptParams", "why"),
    "a field of a result": lambda d: d.add("Session", "colour", required=True),
    "a value of a param": lambda d: d.field("PromptParams", "delivery")["enum"].append("later"),
    "a value of an open enum": lambda d: d.field("Session", "status")["anyOf"][0]["enum"].append("paused"),
    "a type of part": lambda d: d.parts().append({"$ref": "#/components/schemas/Notice"}),
    "a wider bound": lambda d: d.field("ListParams", "limit").update(maximum=10**6),
    "other words": lambda d: d.field("Session", "title").update(description="Its name."),
}


@pytest.mark.parametrize("told", BREAKS)
def test_a_break_is_named(present, told):
    BREAKS[told](draft := Draft(present))

    assert any(told in line for line in breaks(present, draft.document))


@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_is_let_through(present, name):
    ADDITIONS[name](draft := Draft(present))

    assert draft.document != present and breaks(present, draft.document) == []
