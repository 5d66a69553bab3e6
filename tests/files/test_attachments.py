"""What a prompt can show the model: files, ranges, the selection, images and where the user is."""

import base64
import io
import os

import pytest
from PIL import Image

from agentls.workspace.files.images import MAX_BYTES, fit_image
from agentls_protocol.errors import AgentlsError

in_daemon = pytest.mark.agentls(in_process=True)


async def sent(agentls, chat, *attachments):
    agentls.model.reply("Seen.")
    await chat.send("Look", attachments=list(attachments))
    return agentls.model.requests[-1].text


def picture(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


@in_daemon
async def test_a_file_a_range_and_a_folder_are_attached_as_the_user_sees_them(agentls):
    agentls.seed({"src/a.py": "one\ntwo\nthree\n", "src/sub/b.py": ""})
    editor = await agentls.editor()
    await editor.open("src/a.py")
    await editor.replace("src/a.py", "two", "unsaved")

    text = await sent(agentls, await agentls.chat(), {"type": "file", "path": "src/a.py", "startLine": 2, "endLine": 2})
    assert "src/a.py:2-2" in text and "2\tunsaved" in text and "\tthree" not in text and "For more" not in text
    text = await sent(agentls, await agentls.chat(), {"type": "file", "path": editor.uri("src/a.py")})
    assert "1\tone\n2\tunsaved\n3\tthree" in text
    assert "a.py\nsub/" in await sent(agentls, await agentls.chat(), {"type": "file", "path": "src"})


@in_daemon
async def test_the_model_knows_where_the_user_is_and_what_is_selected(agentls):
    editor = await agentls.editor(encoding="utf-8")
    await editor.open("a.py", "😀 = 0\ndef f():\n    return '😀' + 1\nrest\n")
    chat = await agentls.chat(client=editor)

    await editor.focus("a.py", at="return")
    assert "looking at a.py, with the cursor on line 3" in await sent(agentls, chat)
    await editor.focus("a.py", select="f():\n    return '😀'")
    text = await sent(agentls, chat, {"type": "selection"})
    assert "a selection in lines 2-3" in text and "f():\n    return '😀'" in text and "' + 1" not in text


@in_daemon
async def test_an_image_reaches_the_provider_pasted_or_as_a_file(agentls):
    data = picture(Image.new("RGB", (8, 8), "blue"), "PNG")
    encoded = base64.b64encode(data).decode()
    agentls.seed({"shot.png": data})
    await sent(agentls, await agentls.chat(), {"type": "image", "data": encoded}, {"type": "file", "path": "shot.png"})
    assert str(agentls.model.requests[-1].body).count(encoded) == 2


@in_daemon
async def test_a_bad_attachment_refuses_the_prompt_and_names_the_cause(agentls):
    agentls.seed({"a.txt": "a\n", "a.bin": b"\0\1\2\3\0\0", "private.txt": "x"})
    agentls.configure('[permissions]\ndeny = ["read:private.txt"]')
    chat = await agentls.chat()
    for attachment, said in [
        ({"type": "file"}, "needs `path`"),
        ({"type": "file", "path": "missing"}, "does not exist"),
        ({"type": "file", "path": "a.bin"}, "binary"),
        ({"type": "file", "path": "private.txt"}, "cannot be attached"),
        ({"type": "file", "path": "a.txt", "startLine": 5}, "past the end"),
        ({"type": "file", "path": "a.txt", "startLine": 2, "endLine": 1}, "before its start"),
        ({"type": "selection"}, "Nothing is selected"),
        ({"type": "image", "data": "é"}, "not base64"),
        ({"type": "image", "data": "aGVsbG8="}, "not a PNG"),
    ]:
        with pytest.raises(AgentlsError, match=said):
            await chat.start("Look", attachments=[attachment])
    assert await chat.history() == []


@in_daemon
async def test_attaching_a_secret_takes_a_client_that_could_allow_reading_it(agentls):
    agentls.seed({".env": "TOKEN=1\n"})
    secret = {"type": "file", "path": ".env"}
    assert "TOKEN=1" in await sent(agentls, await agentls.chat(), secret)
    limited = await agentls.chat(client=await agentls.connect(access="prompt"))
    with pytest.raises(AgentlsError, match="cannot be attached"):
        await limited.start("Look", attachments=[secret])


def test_an_image_that_does_not_compress_becomes_a_small_jpeg():
    fitted = fit_image(picture(Image.frombytes("RGB", (900, 900), os.urandom(3 * 900 * 900)), "BMP"))
    assert fitted.media_type == "image/jpeg" and len(fitted.data) <= MAX_BYTES


def test_a_photo_is_turned_the_way_it_was_taken():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert Image.open(io.BytesIO(fit_image(picture(Image.new("RGB", (40, 20)), "JPEG", exif=exif)).data)).size == (
        20,
        40,
    )


def test_a_damaged_image_gets_its_decoders_reason():
    whole = picture(Image.frombytes("RGB", (40, 40), os.urandom(3 * 40 * 40)), "PNG")
    with pytest.raises(AgentlsError, match=r"damaged: .*truncated"):
        fit_image(whole[:1000])


def test_a_png_with_a_damaged_optional_chunk_is_mended():
    whole = picture(Image.new("RGB", (4, 4)), "PNG")
    assert fit_image(whole[:33] + b"\0\0\0\1tEXtx\0\0\0\0" + whole[33:]).data == whole


def test_an_image_of_too_many_pixels_is_refused_unread():
    with pytest.raises(AgentlsError, match="too large"):
        fit_image(picture(Image.new("1", (9000, 9000)), "PNG"))


def test_an_image_too_large_for_pillow_to_open_is_not_called_damaged():
    with pytest.raises(AgentlsError, match="too large"):
        fit_image(b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\x08")
