import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from agentls_client._terminal.sanitize import HarmlessStream, exact, harmless

NASTY = st.lists(st.sampled_from(["\x1b", "[", "]", "31", "m", "\x07", "\r", "\n", "\x9b", "\\", "é", "\x00", "\b"]))


@given(NASTY)
def test_no_control_character_survives_however_the_text_is_split(pieces):
    stream = HarmlessStream()
    streamed = "".join(map(stream.feed, pieces)) + stream.finish()
    for text in (streamed, harmless("".join(pieces)), exact("".join(pieces))):
        assert {each for each in text if unicodedata.category(each) == "Cc"} <= {"\n"}


def test_colours_and_line_endings_vanish_even_when_split():
    stream = HarmlessStream()
    assert "".join(map(stream.feed, "\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x1b\\\tend")) == "red\n\tend"


def test_what_is_to_be_approved_hides_nothing():
    assert exact("a\x1b]0;rm x\x07\u202eb") == r"a\x1b]0;rm x\x07\u202eb"
    assert exact("a\u200b\u2028\U000e0041 👩\u200d💻") == r"a\u200b\u2028\U000e0041" + " 👩\u200d💻"
