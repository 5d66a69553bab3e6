import re

import pytest
from jsonschema import Draft7Validator

from agentls_protocol import messages
from agentls_protocol.methods import METHODS
from protocol.generate import ROOT, openrpc, outputs


@pytest.fixture(scope="module")
def document():
    return openrpc.document()


def fits(document, name, value):
    return Draft7Validator({**document, "$ref": f"#/components/schemas/{name}"}).is_valid(value)


def test_generated_files_are_fresh():
    stale = [str(path.relative_to(ROOT)) for path, text in outputs().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m protocol.generate`"


def test_the_document_has_every_method_and_only_sound_schemas(document):
    schemas = document["components"]["schemas"]
    assert [method["name"] for method in document["methods"]] == list(METHODS)
    assert set(re.findall(r"'\$ref': '([^']+)'", str(document))) <= {f"#/components/schemas/{name}" for name in schemas}
    for schema in schemas.values():
        Draft7Validator.check_schema(schema)


def test_schemas_describe_what_is_on_the_wire(document):
    call = messages.ToolPart(id="p", call_id="c", name="read", status="running")
    sent = messages.AssistantMessage(id="m", time=1, agent="build", model="a/b", parts=[call]).model_dump(mode="json")

    assert fits(document, "AssistantMessage", sent)
    assert fits(document, "AssistantMessage", sent | {"finish": "new", "parts": [{"id": "p", "type": "new"}]})
    assert not fits(document, "AssistantMessage", sent | {"cost": None})
    assert not fits(document, "AssistantMessage", {key: sent[key] for key in sent if key != "parts"})
    assert fits(document, "PromptParams", {"sessionId": "s", "text": "hi"})
    assert not fits(document, "PromptParams", {"sessionId": "s", "text": "hi", "typo": 1})


def test_inherited_fields_keep_their_docstrings(document):
    schemas = document["components"]["schemas"]
    assert schemas["ListParams"]["properties"]["workspace"]["description"] == "An absolute path."
    assert "next page" in schemas["SessionPage"]["properties"]["nextCursor"]["description"]


def test_every_link_in_the_reference_has_its_heading():
    page = (ROOT / "docs/protocol.md").read_text("utf-8")
    anchors = [re.sub(r"[`.]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.+)", page, re.M)]
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r"\]\(#([^)]+)\)", page)) <= set(anchors)
