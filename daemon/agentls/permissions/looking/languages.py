"""The programs of sed, awk and jq that only turn their input into output."""

import re

from agentls.permissions.looking.sight import NotLookingError


def _delimited(mark: str) -> str:
    """A regular expression up to its closing mark. Seds disagree on a mark in brackets, so none may be there."""
    brackets = rf"\[\^?+\]?+(?>\[:[a-z]+:\]|\\[a-z.]|[^\]\[\\\n{mark}])*+\]"
    return rf"(?>\\[^\n]|{brackets}|[^\\\[\n{mark}])*+{mark}"


_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|/{_delimited('/')}I?)"
_SUBSTITUTION = "|".join(
    rf"s{m}{_delimited(m)}(?>\\[^\n]|[^\\\n{m}])*+{m}[gpiI0-9]*" for m in map(re.escape, "/|#,@!~%")
)
_SED = (
    rf"(?>[ \t\n;}}]*+(?>{_ADDRESS}(?>,(?:{_ADDRESS}|[+~][0-9]+))?+)?+ *+!?+ *+"
    rf"(?:\{{|(?:[pPdDnNgGhHxlqQ=]|{_SUBSTITUTION}) *+(?=[;\n}}]|\Z)))*+[ \t\n;}}]*+"
)
_AWK_POWERS = re.compile(r"system|getline|extension|ENVIRON|ARG[CV]|SYMTAB|FUNCTAB|PROCINFO|@|\\\r?\n")
_MAX_PRINTS = 100
_PLAIN_PRINT = re.compile(r"""(?>"(?>\\.|[^"\\\n])*+"|[^>|/#"\\;}])*+[;}]""")
"""The rest of a statement that has no redirection. Without a slash or a comment, it is clear where its strings are."""
_JQ_POWERS = re.compile(r"(?<![\w])(?<!(?<![.\d])\.)(?:env|ENV|import|include|modulemeta|get_search_list)\b|\denv")


def check_sed(script: str) -> None:
    """Without the letters of the commands that read, write and run, any script is harmless."""
    if re.search("[rRwWe]", script) and not re.fullmatch(_SED, script):
        raise NotLookingError("its script may do more than print, delete and substitute")


def check_awk(program: str) -> None:
    if power := _AWK_POWERS.search(program):
        raise NotLookingError(f"its program has {power[0]!r}")
    for count, statement in enumerate(re.finditer("print", program)):
        rest = program[statement.end() :]
        if count > _MAX_PRINTS or (re.search(r"[>|]", rest.replace("||", "")) and not _PLAIN_PRINT.match(rest)):
            raise NotLookingError("its program may print to a file or a command")


def check_jq(program: str) -> None:
    if power := _JQ_POWERS.search(program):
        raise NotLookingError(f"its program has {power[0]!r}")
