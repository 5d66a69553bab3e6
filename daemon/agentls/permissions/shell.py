"""Takes a shell script apart into the commands that it runs and the files that it redirects.

tree-sitter-bash is built for highlighting, and here and there reads a script differently from bash: it overlooks
backticks in a here-document, and joins a line that starts with a backslash to the one before. So only the constructs
named here count as understood, and any text that the tree does not account for makes the script unclear.
"""

import os
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from agentls.permissions.simple_command import Command, UnclearError, Word, is_local, look_inside

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_SCRIPT = 200_000
_MAX_COMMANDS = 500
_MAX_PIPES = 2000
"""In one line. The parser's memory grows with their square."""
_MAX_MOVES = 5
_MAX_WRAPPERS = 8
_MAX_DEPTH = 60

HARMLESS_FILES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/dev/zero"}

_SIMPLE = {"command", "declaration_command", "unset_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_CHAINS = {"redirected_statement", "pipeline", "list", "negated_command"}
_REPEATING = {"for_statement", "while_statement", "function_definition"}
_EXPRESSIONS = {"unary_expression", "binary_expression", "parenthesized_expression"}
_STRUCTURE = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "do_group"),
    *("if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "variable_assignments"),
    *("command_name", "concatenation", "string", "process_substitution", "brace_expression"),
    *("raw_string", "number", "special_variable_name", "test_operator"),
    *("while_statement", "herestring_redirect", "array", *_EXPRESSIONS),
}
_ONE_WORD = {
    *("concatenation", "simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"),
    *("variable_assignment", "subscript", "brace_expression"),
}
_SPELLINGS = {
    "simple_expansion": r"\s*\$(\w+|[@*#?$!-])",
    "variable_name": r"[A-Za-z_]\w*|\d+",
    "file_descriptor": r"\d",
    "arithmetic_expansion": r"\s*\$\(\([\d\s+*/%()-]*\)\)",  # a variable's value would be evaluated, subscripts and all
}
_HIDDEN_CODE = re.compile(r"`|\$[(\[{]")
_PLAIN_EXPANSION = re.compile(r"\$\{#?(\w+|[@*#?])(\[(\d+|[@*])\])?((:?[-+?]|##?|%%?|//?|\^\^?|,,?)[^'\\]*)?\}")
_QUOTING_CAT = re.compile(r"""\s*\$\(\s*cat *<<-? *['"]?[\w.-]+['"]?\n""")
_PIPE = re.compile(rb"(?: |\\\n|2> ?/dev/null)*\|(?:\s|\\\n)*")
_PIPELINE_END = re.compile(rb"(?<![|\\])\n|\n(?=\|)")
"""A line that starts with a bar is a row of a table in a here-document."""
_HOME = re.compile(r'^("?)\$(?:HOME|\{HOME\})(?=["/])/?')
_WORD_PIECE = re.compile(
    r"""'([^']*)'|"((?:\\.|[^"\\$`]|\$(?=[|)"/ ]|\\[^\n]))*)"|\\(.)|([^'"\\$`<>()\s])""", re.DOTALL
)


@dataclass(slots=True)
class Script:
    commands: list[Command] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    moves: list[str] = field(default_factory=list)
    """Where its `cd`s go, in order. Each may fail, or sit in a branch."""
    moves_first: bool = False
    """It starts with the first of them."""
    lost: bool = False
    """It also changes to folders that cannot be told."""
    variables: set[str] = field(default_factory=set)
    """Those that it expands, or loops over."""
    values: dict[str, list[Word]] = field(default_factory=dict)
    """What it gives each variable."""
    lists: list[Word] = field(default_factory=list)
    """The words of its loops and arrays, which may match files."""
    detaches: bool = False
    """It starts something with `&`."""
    unclear: str = ""
    """What could not be understood, if anything. The lists above may then be incomplete."""


@lru_cache(maxsize=16)
def analyse(text: str) -> Script:
    script = Script()
    try:
        _Reader(script, text).read()
    except UnclearError as error:
        script.unclear = str(error)
    return script


def _parse(source: bytes) -> "Node":
    """With a new parser each time, since a long script is read in a thread."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    # The grammar loses the dash of `python - <<END`. Texts are read from the source, so a stand-in does no harm.
    return Parser(Language(tree_sitter_bash.language())).parse(re.sub(rb"(?<= )-(?= +<<)", b"_", source)).root_node


class _Reader:
    def __init__(self, script: Script, text: str, *, depth: int = 0, repeating: bool = False) -> None:
        self._script = script
        self._source = text.encode(errors="replace")
        self._repeating = repeating
        self._depth = depth
        self._bound = frozenset[str]()
        self._last: tuple[Command | None, int] = None, 0
        """The latest command that has no redirections to speak of, and where it ends."""

    def read(self) -> None:
        if len(self._source) > _MAX_SCRIPT:
            raise UnclearError("a script this long")
        if any(line.count(b"|") > _MAX_PIPES for line in _PIPELINE_END.split(self._source)):
            raise UnclearError("a script this involved")
        root = _parse(self._source)
        if root.has_error:
            self._doubt("its syntax")
        if re.search(rb"[\x00-\x08\x0b-\x1f]", self._source):
            self._doubt("its control characters")
        self._check_gap(0, root.start_byte)
        self._check_gap(root.end_byte, len(self._source))
        self._visit(root)

    def _visit(self, node: "Node") -> None:
        if self._depth > _MAX_DEPTH or len(self._script.commands) > _MAX_COMMANDS:
            raise UnclearError("a script this involved")
        was_repeating = self._repeating
        self._repeating |= node.type in _REPEATING
        self._depth += 1
        if node.is_named:
            self._take(node)
        self._script.detaches |= node.type == "&"
        if node.type not in ("string", "heredoc_body"):
            self._check_seams(node)
        for child in node.children:
            bound = self._bound
            if loops := node.type == "for_statement" and child.type == "do_group":
                self._bound |= {self._text(node.children[1])}
            self._visit(child)
            self._bound = bound if loops else self._bound
        self._depth -= 1
        self._repeating = was_repeating

    def _take(self, node: "Node") -> None:
        script = self._script
        if node.type in ("simple_expansion", "expansion") or (node.type == "heredoc_redirect" and _expands(node)):
            script.variables.update(re.findall(r"\$(?:\{#?)?(\w+)", self._text(node)))
        if node.type in _SIMPLE:
            self._simple_command(node)
        elif node.type == "test_command":
            self._test(node)
        elif node.type == "file_redirect":
            self._redirect(node)
        elif node.type == "variable_assignment":
            self._assignment(node)
        elif node.type == "for_statement":
            self._loop(node)
        elif not self._understood(node):
            self._doubt(f"`{self._text(node).strip()[:40]}`")
        elif node.type == "array":
            script.lists += map(self._word, node.named_children)

    def _assignment(self, node: "Node") -> None:
        name, _, value = (text := self._text(node)).partition("=")
        if name[0].isdigit():
            self._doubt("its syntax")
        given = read_word(value)
        known = given.value is not None and not re.search(r"[~+\[]", f"{name}{value}")
        self._script.values.setdefault(re.split(r"\W", name)[0], []).append(given if known else Word(value, None))
        if node.parent and node.parent.type not in _SIMPLE:
            self._add(Command((), [Word(text, None)]))
        while node.parent and node.parent.type == "list" and node.parent.start_byte == node.start_byte:
            node = node.parent
        if node.parent and node.parent.type == "program":
            self._bound |= {name}

    def _loop(self, node: "Node") -> None:
        name, words = self._text(node.children[1]), [self._word(each) for each in node.children_by_field_name("value")]
        self._script.variables |= {name} - {"_"}
        self._script.values.setdefault(name, []).extend(words or [Word("$@", None)])
        self._script.lists += words
        if not is_local(name) and name != "_":
            self._add(Command((), [Word(f"{name}=…", None)]))

    def _understood(self, node: "Node") -> bool:
        kind, text = node.type, self._text(node)
        if kind in ("word", "string_content", "extglob_pattern", "regex"):
            bare = re.sub(r"\\.", "", text, flags=re.DOTALL)
            stray = kind != "string_content" and re.search(r"""[\n;&<>'"]""", bare)
            return not (stray or _HIDDEN_CODE.search(bare) or "\\\n" in text)
        if kind == "redirected_statement":
            return not _trailing_words(node) or _last_command(node) is not None
        if kind == "command_substitution":
            return not text.lstrip().startswith("$((") and not ("`" in text[:2] and re.search(r"[\\'\"#`]", text[1:-1]))
        if kind == "expansion":
            return _PLAIN_EXPANSION.fullmatch(text.strip()) is not None and "<(" not in text and ">(" not in text
        if kind in _SPELLINGS:
            return re.fullmatch(_SPELLINGS[kind], text, re.ASCII) is not None
        if kind == "comment":
            return self._source[max(node.start_byte - 1, 0) : node.start_byte] in b" \t\n;"
        if kind == "heredoc_redirect":
            return self._plain_heredoc(node)
        if kind in ("compound_statement", "ansi_c_string", "array"):
            return not text.startswith("((") and not (kind == "array" and "[" in text)
        if kind == "subscript":
            return node.parent is not None and node.parent.type == "expansion"
        return kind in _STRUCTURE or kind.startswith("heredoc_")

    def _plain_heredoc(self, node: "Node") -> bool:
        """Whether it ends where bash ends it, and its text runs nothing."""
        parts = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_end"} <= parts.keys() or not re.match(r"\d?<<", self._text(node)):
            return False
        start = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", self._text(parts["heredoc_start"]))
        first_line_end = self._source.find(b"\n", parts["heredoc_start"].end_byte)
        before_body = [child for child in node.children if child.type not in ("heredoc_body", "heredoc_end")]
        if not start or before_body[-1].end_byte > first_line_end or self._source[first_line_end - 1] == ord("\\"):
            return False
        rest = self._source[first_line_end:]
        indent = rb"\t*" if "<<-" in parts else b""
        end = re.search(rb"\n" + indent + re.escape(start[2].encode()) + rb"(?=\n|\Z)", rest)
        if not end or first_line_end + end.end() != parts["heredoc_end"].end_byte:
            return False
        body = re.sub(r"\$\{\w+\}", "", rest[: end.start() + 1].decode())
        return bool(start[1]) or not (_HIDDEN_CODE.search(body) or "\\\n" in body)

    def _simple_command(self, node: "Node") -> None:
        parts = [child for child in node.children if child.type not in _REDIRECTS]
        named = next((index for index, part in enumerate(parts) if part.type != "variable_assignment"), len(parts))
        spans = [*parts[named:], *_trailing_words(node)]
        outer, redirects = node, [child for child in node.children if child.type in _REDIRECTS]
        while outer.parent and outer.parent.type in _CHAINS:
            outer = outer.parent
            if outer.type == "redirected_statement" and _last_command(outer) == node:
                spans += _trailing_words(outer)
                redirects += outer.children[1:]
        spans.sort(key=lambda span: span.start_byte)
        self._check_one_line(node.children)
        if any(left.end_byte == right.start_byte for left, right in pairwise([*parts[:named], *spans])):
            self._doubt("where its words end")
        assignments = [Word(self._text(part), None) for part in parts[:named]]
        words, before = [self._word(span) for span in spans], self._source[: node.start_byte].rstrip(b" \t")
        piped = before.endswith(b"|") and not before.endswith((b"||", b">|"))
        piped &= all(re.fullmatch(r"2>(&1| ?/dev/null)", self._text(each)) for each in redirects)
        quotes = outer.parent is not None and _QUOTING_CAT.match(self._text(outer.parent)) is not None
        quotes &= [word.source for word in words] == ["cat"]
        quotes &= [each.type for each in redirects] == ["heredoc_redirect"]
        if words and words[0].value == "cd" and not before and not self._script.commands:
            self._script.moves_first = re.match(rb"[ \t]*(&&|;|\n)", self._source[node.end_byte :]) is not None
        feeder, end = self._last
        command = Command(
            words,
            assignments,
            redirected=self._is_redirected(node),
            piped=piped,
            bound=self._bound,
            quotes=quotes,
            feeder=feeder if piped and _PIPE.fullmatch(self._source, end, node.start_byte) else None,
        )
        if all(re.fullmatch("2> ?/dev/null", self._text(each)) for each in redirects):
            self._last = command, node.end_byte
        self._add(command)

    def _is_redirected(self, command: "Node") -> bool:
        node: Node | None = command
        while node:
            applies = node.type != "redirected_statement" or _last_command(node) in (None, command)
            if applies and any(map(self._writes, node.children)):
                return True
            node = None if node.type == "command_substitution" else node.parent
        return False

    def _writes(self, node: "Node") -> bool:
        if node.type == "heredoc_redirect":
            return any(map(self._writes, node.children))
        if node.type != "file_redirect" or not (found := re.match(r"\d*&?>[>|]?\s*(\S*)", self._text(node))):
            return False
        return found[1] not in HARMLESS_FILES and not re.fullmatch(r"&(\d+-?|-)", found[1])

    def _word(self, node: "Node") -> Word:
        word = read_word(text := self._text(node))
        if word.value is not None:
            return word
        pieces = node.children if node.type == "concatenation" else [node]
        quoted = all(
            each.type in ("string", "raw_string") or re.fullmatch(r"[\w./:=-]+", self._text(each)) for each in pieces
        )
        is_pipe = node.type == "process_substitution" and text.startswith("<(")
        return replace(word, is_quoted=quoted and not re.search(r"\$\{?@|\[@", text), is_pipe=is_pipe)

    def _test(self, node: "Node") -> None:
        spans, pending = [], [node]
        while pending:
            part = pending.pop()
            if part == node or part.type in _EXPRESSIONS:
                pending += reversed(part.children)
            else:
                spans.append(part)
        texts = [self._text(span) for span in spans]
        self._check_one_line(spans)
        if texts[0] == "[" and any(re.fullmatch(r"[<>|&()]+=?", text) for text in texts):
            self._doubt("the operators inside `[ ]`")
        brackets = ("[", "[[", "]", "]]")
        words = [
            Word(text, text) if text in brackets else self._word(at) for text, at in zip(texts, spans, strict=True)
        ]
        self._add(Command(words, redirected=self._is_redirected(node), bound=self._bound))

    def _redirect(self, node: "Node") -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        targets = node.children_by_field_name("destination")
        self._check_one_line(node.children)
        if operator.endswith("&-") or not targets or targets[0].type == "process_substitution":
            return
        if len(targets) > 1 and targets[0].end_byte == targets[1].start_byte:
            self._doubt("where its words end")
        target = read_word(self._text(targets[0]))
        if operator.endswith("&") and re.fullmatch(r"[0-9]+-?|-", target.value or ""):
            return
        if operator.endswith("&") and not re.fullmatch(r"[\w./][\w./-]*", target.value or ""):  # it is expanded twice
            self._doubt(f"`{operator}{target.source}`")
        (self._script.reads if operator.startswith("<") else self._script.writes).append(target)

    def _add(self, command: Command, depth: int = 0) -> None:
        script = self._script
        try:
            if depth > _MAX_WRAPPERS:
                raise UnclearError("a script this involved")
            inside = look_inside(command)
        except UnclearError as error:
            script.commands.append(command)
            self._doubt(str(error))
            return
        script.commands.append(replace(command, transparent=inside.transparent))
        script.writes += inside.writes
        script.lost |= inside.elsewhere
        if command.program in ("cd", "pushd", "popd"):
            self._change_folder(command)
        for word in command.words[1:] if command.program == "read" else ():
            script.values.setdefault(str(word), []).append(Word("…", None))
        for inner in inside.commands:
            self._add(replace(inner, redirected=command.redirected, bound=command.bound), depth + 1)
        if inside.script is not None:
            _Reader(script, inside.script, depth=self._depth + depth + 5, repeating=self._repeating).read()

    def _change_folder(self, command: Command) -> None:
        script = self._script
        target = command.words[1].value if len(command.words) == 2 else None
        if not target or target[0] in "-+" or self._repeating or len(script.moves) >= _MAX_MOVES:
            script.lost = True
        else:
            script.moves.append(target)

    def _check_seams(self, node: "Node") -> None:
        if node.children:
            self._check_gap(node.start_byte, node.children[0].start_byte)
            self._check_gap(node.children[-1].end_byte, node.end_byte)
        for left, right in pairwise(node.children):
            if right.type in ("heredoc_body", "heredoc_end"):
                break
            self._check_gap(left.end_byte, right.start_byte)
            if node.type in ("concatenation", "variable_assignment") and left.end_byte != right.start_byte:
                self._doubt("where its words end")
            seam = self._source[max(left.end_byte - 1, 0) : left.end_byte + 1]
            joined = left.end_byte == right.start_byte and not re.search(rb"[\s;&|()<>]", seam)
            if joined and node.type not in _ONE_WORD and left.type != "<<-":
                self._doubt("where its words end")

    def _check_one_line(self, nodes: "list[Node]") -> None:
        for left, right in pairwise(nodes):
            if re.search(rb"(?<!\\)\n", self._source[left.end_byte : right.start_byte]):
                self._doubt("where its lines end")

    def _check_gap(self, start: int, end: int) -> None:
        """Between tokens there may only be white space. A backslash and newline alone would join them."""
        gap = self._source[start:end]
        spaces = gap.replace(b"\\\n", b"")
        if gap and (not spaces or spaces.strip(b" \t\n")):
            self._doubt("its backslashes" if b"\\" in gap else "its syntax")

    def _doubt(self, what: str) -> None:
        self._script.unclear = self._script.unclear or what

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _trailing_words(node: "Node") -> "list[Node]":
    """The grammar hangs the `b` of `a > file b` on the redirection. It is an argument of `a`."""
    words = []
    for child in node.children:
        if child.type == "file_redirect":
            closes = any(part.type in (">&-", "<&-") for part in child.children)
            words += child.children_by_field_name("destination")[0 if closes else 1 :]
        elif child.type == "heredoc_redirect":
            words += [*child.children_by_field_name("argument"), *_trailing_words(child)]
    return words


def _expands(heredoc: "Node") -> bool:
    return any(
        child.type == "heredoc_start" and not re.search(rb"['\"]", child.text or b"") for child in heredoc.children
    )


def _last_command(node: "Node") -> "Node | None":
    while node.type in _CHAINS:
        node = node.children[0 if node.type == "redirected_statement" else -1]
    return node if node.type in _SIMPLE else None


def read_word(source: str) -> Word:
    """Removes the quotes, as the shell would."""
    value, unquoted, at = "", "", 0
    while at < len(source):
        if not (piece := _WORD_PIECE.match(source, at)):
            return Word(source, None, glob=_at_home(source))
        single, double, escaped, bare = piece.groups("")
        value += single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped + bare
        unquoted += bare or "_"
        at = piece.end()
    if re.match(r"~(/|$)", unquoted):
        value = os.path.expanduser(value)
    elif re.search(r"^~|=~|^[^{]*+\{(?>.*?(,|\.\.)).*\}", unquoted):  # atomic, or a long word takes minutes
        return Word(source, None)
    return Word(source, None, glob=value) if re.search(r"[*?]|^[^\[]*+\[.*\]", unquoted) else Word(source, value)


def _at_home(source: str) -> str | None:
    """What a word that starts with `$HOME` most likely names."""
    if not _HOME.match(source):
        return None
    word = read_word(_HOME.sub(r"~/\1", source))
    return word.value or word.glob
