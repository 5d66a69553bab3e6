"""Characters that look alike, which a model cannot tell apart or does not type."""

import re
from difflib import SequenceMatcher
from unicodedata import name, normalize

_ALIKE = {
    "'": "‘’‚‛′ʼ",
    '"': "“”„‟″",
    "-": "‐‑‒–—―−",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
}
_PLAIN = {each: plain for plain, others in _ALIKE.items() for each in others}
_WORDS = re.compile(r"\w+|.", re.DOTALL)


def plain(text: str) -> str:
    """With ASCII's quotes, dashes and spaces, character for character."""
    for fancy, simple in () if text.isascii() else _PLAIN.items():  # one pass for all would hold every thread for long
        text = text.replace(fancy, simple)
    return text


def plain_name(text: str) -> str:
    """The same for two names that look alike."""
    return text if text.isascii() else plain(normalize("NFC", text))


def widened(pattern: str) -> str:
    """A regular expression that also matches what looks like this one's text."""

    def widen(found: re.Match[str]) -> str:
        if (base := _PLAIN.get(found[0], found[0])) in _ALIKE:
            return f"(?:{'|'.join(base + _ALIKE[base])})"
        forms = dict.fromkeys(normalize(form, found[0]) for form in ("NFC", "NFD"))
        return f"(?:{'|'.join(forms)})" if len(found[0]) == 1 and len(forms) > 1 else found[0]

    # Escapes, sets, flags and counts are passed over.
    pieces = r"""\\.|\[\^?\]?(?>\[:\w+:\]|\\.|[^\]\\])*+\]|\(\?[\w-]*|\{[\d, ]*\}|['" -]|[^\0-\x7f]"""
    return re.sub(pieces, widen, normalize("NFC", pattern))


def carried_over(old: str, new: str, found: str) -> str:
    """`new`, with the file's own characters wherever it leaves `old` as it is. `found` looks like `old`."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    starts = [0]
    for word in before:
        starts.append(starts[-1] + len(word))
    changes = SequenceMatcher(None, before, after, autojunk=len(before) > 2000).get_opcodes()
    return "".join(
        found[starts[a] : starts[b]] if tag == "equal" else "".join(after[c:d]) for tag, a, b, c, d in changes
    )


def difference(real: str, given: str) -> str:
    """The first difference that is hard to see, if there is any, with its characters named. It follows `has`."""
    for tag, a, b, c, d in SequenceMatcher(None, real[:500], given[:500], autojunk=False).get_opcodes():
        has, wanted = real[a:b], given[c:d]
        if tag != "equal" and not (has + wanted).isascii() and max(len(has), len(wanted)) <= 3:
            return f"{_spelled(has)} for your {_spelled(wanted)}" if wanted else f"an extra {_spelled(has)}"
    return ""


def _spelled(text: str) -> str:
    points = ", ".join(f"U+{ord(each):04X} {name(each, '')}".strip() for each in text if not each.isascii())
    return f"{text} ({points})" if points else text.replace(" ", "space") or "nothing"
