"""`@` mentions, and the search that completes them."""

import pytest

from tests.helpers.checks import refused

pytestmark = pytest.mark.agentls(in_process=True)

ODD = ["a b.txt", 'q"x\\.txt', "end.", "é😀.txt", "x:1", "+"]


async def ask(agentls, method, client=None, **params):
    return await (client or agentls.client).call(method, workspace=str(agentls.workspace), **params)


async def found(agentls, text):
    mentions = (await ask(agentls, "mention.find", text=text))["items"]
    return [(text[each["start"] : each["end"]], *list(each["attachment"].values())[1:]) for each in mentions]


async def attached(agentls, chat, text, **params):
    await chat.call("session.prompt", text=text, run=False, **params)
    return [each["name"] for each in (await chat.call("input.list"))["items"][-1]["attachments"]]


async def test_what_is_a_mention_and_what_stays_text(agentls):
    agentls.seed({"a.py": "", "src/b.py": "", "a b.txt": "", "example.com": ""})
    a = [("@a.py", "a.py")]
    cases = {
        **dict.fromkeys(("@a.py", "see @a.py.", "(@a.py)", "@a.py?!", "@a.py's name", '"@a.py"', "@a.py:"), a),
        "@a.py:10-20, then": [("@a.py:10-20", "a.py", 10, 20)],
        "@a.py:7": [("@a.py:7", "a.py", 7, 7)],
        '@"a b.txt":2-3.': [('@"a b.txt":2-3', "a b.txt", 2, 3)],
        "in @src/. And @src": [("@src/", "src/"), ("@src", "src")],
        "```\n@a.py\n```\n@a.py": a,
        **{text: [] for text in ("@property", "me@example.com", "`@a.py`", "@", "at @.", "@/", "@a.pyc", "@a\0")},
        "@" + "x" * 5000: [],
    }

    assert {text: await found(agentls, text) for text in cases} == cases


async def test_offsets_come_in_the_clients_units(agentls):
    agentls.seed({"é.py": ""})

    for encoding, span in {"utf-8": (5, 11), "utf-16": (3, 8), "utf-32": (2, 7)}.items():
        [mention] = (await ask(agentls, "mention.find", text="😀 @é.py", encoding=encoding))["items"]
        assert (mention["start"], mention["end"]) == span


async def test_any_name_can_be_spelt_as_a_mention(agentls):
    agentls.seed(dict.fromkeys(ODD, ""))

    for name in ODD:
        spelt = (await ask(agentls, "mention.format", path=str(agentls.workspace / name), startLine=2, endLine=3))[
            "text"
        ]
        assert await found(agentls, f"See {spelt}.") == [(spelt, name, 2, 3)]
    for each in (await ask(agentls, "file.search"))["items"]:
        assert await found(agentls, each["mention"]) == [(each["mention"], each["name"])]


async def test_mentions_are_attached_when_asked_for_and_only_once(agentls):
    agentls.seed({"a.py": "1\n2\n", "src/b.py": ""})
    editor, chat = await agentls.editor(), await agentls.chat()
    await editor.open("untitled:1", "draft\n")
    text, sent = "@a.py @./a.py @a.py:2 @src @untitled:1", [{"type": "file", "path": str(agentls.workspace / "a.py")}]

    assert await attached(agentls, chat, text) == []
    assert await attached(agentls, chat, text, mentions=True, attachments=sent) == [
        "a.py",
        "a.py:2-2",
        "src/",
        "untitled:1",
    ]


async def test_a_mention_needs_what_an_attachment_needs(agentls):
    agentls.seed({".env": "KEY=1\n"})
    limited = await agentls.chat(client=await agentls.connect("prompt"))

    with refused("permission.rejected"):
        await attached(agentls, limited, "@.env", mentions=True)
    assert await attached(agentls, await agentls.chat(), "@.env", mentions=True) == [".env"]


async def test_search_ranks_names_before_paths_and_heeds_ignore_files(agentls):
    ranked = ["deep/er/Main.py", "domain.py", "main/x.py", "my_admin.c", "m/a/in.c"]
    agentls.seed({**dict.fromkeys([*ranked, "other.py", "build/main.o"], ""), ".gitignore": "build/\n"})

    names = [each["name"] for each in (await ask(agentls, "file.search", query="mAin"))["items"]]

    assert names == ["main/", *ranked]
    assert (await ask(agentls, "file.search", query="[^\\]"))["items"] == []


async def test_search_puts_unsaved_and_open_buffers_first(agentls):
    agentls.seed(dict.fromkeys(["a.py", "long/open.py", "long/er/unsaved.py"], ""))
    editor = await agentls.editor()
    await editor.open("long/er/unsaved.py")
    await editor.append("long/er/unsaved.py", "x")
    await editor.open("long/open.py")

    first = (await ask(agentls, "file.search", editor, limit=3))["items"]
    typed = (await ask(agentls, "file.search", editor, query="py"))["items"]

    assert [(each["name"], each["open"]) for each in first] == [
        ("long/er/unsaved.py", True),
        ("long/open.py", True),
        ("a.py", False),
    ]
    assert [each["open"] for each in typed] == [True, True, False]
