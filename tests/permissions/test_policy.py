"""The policy's verdicts, as tables."""

import os
import random

import pytest

from agentls.config.rules import check_rule
from agentls.config.settings import Rules
from agentls.permissions.needs import Need
from agentls.permissions.policy import Policy
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError
from tests.helpers.git import git


@pytest.fixture
def policy(tmp_path, monkeypatch):
    workspace = tmp_path / "work"
    for name in ("work/src/a.py", "work/.env", "work/.git/config", "work/notes.txt", "outside/b.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (workspace / "out").symlink_to(tmp_path / "outside")
    (workspace / "plain.txt").symlink_to(".env")
    (workspace / "meta").symlink_to(".git")
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(mode="ask", read_only=False, parent=None, **rules):
        locations = Locations({"AGENTLS_HOME": str(tmp_path / "home")})
        return Policy(
            workspace=workspace,
            locations=locations,
            mode=mode,
            rules=[Rules(**rules)],
            read_only=read_only,
            parent=parent,
        )

    return make


def need(text, **options):
    return Need(*text.split(":", 1), **options)


def verdict(policy, text, **options):
    return policy.judge(need(text, **options)).verdict


@pytest.mark.parametrize(
    ("wanted", "first_free_mode"),
    [
        ("read:src/a.py", "ask"),
        ("read:.env.example", "ask"),
        ("read:.example.env", "ask"),
        ("read:sample.env", "ask"),
        ("read:counterexample.env", "all"),
        ("read:.git/config", "ask"),
        ("read:untitled:Untitled-1", "ask"),
        ("read:../home/skills/pdf/SKILL.md", "ask"),
        ("edit:src/new/file.py", "edits"),
        ("edit:.gitignore", "edits"),
        *((f"read:{path}", "all") for path in ("../outside/b.txt", "out/b.txt", "out/../x", "../work2/a", ".env")),
        *((f"read:{path}", "all") for path in ("plain.txt", "a/.env.local", "id_rsa", "tls/server.KEY", ".ssh/x")),
        *((f"edit:{path}", "all") for path in (".git/hooks/pre-commit", "meta/config", "sub/.git/config", ".GIT/x")),
        *((f"edit:{path}", "all") for path in (".agentls/config.toml", ".mcp.json", "../home/config.toml", ".env")),
        *((text, "all") for text in ("shell:ls", "fetch:example.com", "mcp:github_search", "cell:python")),
        ("network:example.com:443", "all"),
    ],
)
def test_each_mode_frees_more_than_the_last(policy, wanted, first_free_mode):
    modes = ["ask", "edits", "auto", "all"]
    asking = modes.index(first_free_mode)
    assert [verdict(policy(mode), wanted) for mode in modes] == ["ask"] * asking + ["allow"] * (4 - asking)


@pytest.mark.parametrize(
    ("rule", "covered", "not_covered"),
    [
        ("edit:src/**", "edit:src/x/y.py", "edit:lib/src/y.py"),
        ("edit:src", "edit:src/x/y.py", "edit:src2/y.py"),
        ("edit:src/*.py", "edit:src/y.py", "edit:src/x/y.py"),
        ("edit:src/**", "edit:src/./y.py", "edit:src/../y.py"),
        ("edit:*.md", "edit:docs/a.md", "edit:../a.md"),
        ("edit:a.py", "edit:a.py", "edit:src/a.py"),
        ("edit:app/[id].tsx", "edit:app/[id].tsx", "edit:app/i.tsx"),
        ("edit:**", "edit:a", "edit:.git/config"),
        ("edit:*", "edit:src/a", "edit:out/b.txt"),
        ("edit:.git/info/*", "edit:.git/info/exclude", "edit:.git/config"),
        ("read:.env*", "read:.env", "read:id_rsa"),
        ("read:~/outside/**", "read:out/b.txt", "read:../outside/.env"),
        ("read:../outside", "read:out/b.txt", "read:../other"),
        ("fetch:*.example.com", "fetch:docs.Example.com:8443", "fetch:example.com.test"),
        ("fetch:localhost:3000", "fetch:localhost:3000", "fetch:localhost:2375"),
        ("network:Example.com", "network:example.COM.:22", "network:a.example.com:443"),
        ("network:*.example.com:443", "network:a.b.example.com:443", "network:a.example.com:22"),
        ("network:bücher.example", "network:xn--bcher-kva.example:443", "network:bucher.example:443"),
        ("network:::1", "network:[0:0::1]:80", "network:[::2]:80"),
        ("network:10.*", "network:[::ffff:10.0.0.1]:80", "network:10.example.com:80"),
        ("mcp:github_*", "mcp:github_search", "mcp:gitlab_search"),
        ("shell:ls *", "shell:ls", "shell:lsof"),
        ("shell:git status*", "shell:git   'status' -s", "shell:'git status'"),
        ('shell:git commit -m "wip"', 'shell:git commit -m "wip"', 'shell:git commit -m "wip" -a'),
        (r"shell:rm \*.pyc", "shell:rm *.pyc", "shell:rm -r src a.pyc"),
    ],
)
def test_an_allow_rule_covers_what_it_names_and_no_more(policy, rule, covered, not_covered):
    assert [verdict(policy(allow=[rule]), text) for text in (covered, not_covered)] == ["allow", "ask"]


LOOKING = [
    f"shell:{name} *" for name in ("git status", "git diff", "echo", "cat", "find", "xargs", "cd", "python", "[")
]


@pytest.mark.parametrize(
    "command",
    [
        *("git status | cat", "git status && echo a; echo b\necho c", "echo $(git status) `git diff`"),
        *("cat <(git diff) < notes.txt", "git status 2>&1 >/dev/null", "echo a >&2", "echo 'rm x; $(rm x)' # rm x"),
        *("timeout 5 env bash -c 'git status'", "find . -name '*.py' -exec cat {} +", "echo a | xargs -n1 cat"),
        *("for f in n*.txt; do cat $f; done", "[ -f a ] || echo no", "python - <<'E'\n$(rm x)\nE", "echo .env"),
        *("echo \"$(cat <<'E'\nit's `so`\nE\n)\"", "git \\\n  status", "echo ${HOME:-none} $((1 + 2))"),
    ],
)
def test_a_command_whose_parts_are_all_allowed_is_allowed(policy, command):
    assert verdict(policy(allow=LOOKING), f"shell:{command}") == "allow"


WITH_RM = [
    *(f"git status {joint} rm x" for joint in ("|", "&&", "||", ";", "&", "\n", "|&")),
    *("echo $(rm x)", "echo `rm x`", 'echo "a $(rm x)"', "cat <(rm x)", "echo a > >(rm x)", "echo ${a:-$(rm x)}"),
    *("(rm x)", "{ rm x; }", "if echo; then rm x; fi", "while echo; do rm x; done", "case a in a) rm x;; esac"),
    *("env rm x", "env -i A=1 rm x", "echo x | xargs rm", "xargs -I{} rm {}", "sh -c 'rm x'", "bash -lc 'echo; rm x'"),
    *(r"find . -exec rm {} \;", "find . -delete", "timeout -s KILL 5 nice -n 5 rm x", "eval 'rm x'", "sudo -u a rm x"),
    *("A=1 rm x", "A=$(rm x) echo", "/bin/rm x", r"\rm x", "r'm' x", "command rm x", "time rm x", "> /dev/null rm x"),
    *("cat <<E\n$(rm x)\nE", "cat <<< $(rm x)", "f() { rm x; }; f", "trap 'rm x' EXIT", "cat <<E | rm x\na\nE"),
]
UNCLEAR = [
    *("$CMD x", "$(echo rm) x", "r* x", "{rm,x}", "echo 'open", 'eval "$X"', "echo rm x | sh", 'sh -c "$X"'),
    *("cat <<E\n`rm x`\nE", "cat <<E\n  $(rm x)\nE", "echo ${a:-`rm x`}", "echo `echo \\`rm x\\``", "r\\\nm x"),
    *("echo a\n\\rm x", "echo ${a@P}", "echo $((a))", "printf -v 'a[$(rm x)]' b", "env -S 'rm x'", "find . $X"),
    *("echo " + "$(echo " * 200 + ")" * 200, "echo a; " * 2000, "env " * 2000 + "echo"),
]


@pytest.mark.parametrize("command", WITH_RM)
def test_every_part_of_a_command_is_judged(policy, command):
    assert verdict(policy(allow=LOOKING), f"shell:{command}") == "ask"
    assert verdict(policy("all", allow=["shell:*"], deny=["shell:rm *"]), f"shell:{command}") == "deny"


@pytest.mark.parametrize("command", UNCLEAR, ids=lambda command: command[:30])
def test_what_cannot_be_understood_asks_wherever_a_rule_might_apply(policy, command):
    decision = policy(allow=["shell:*"]).judge(need(f"shell:{command}"))
    assert (decision.verdict, decision.rules) == ("ask", ())
    assert "cannot be checked" in decision.reason
    assert verdict(policy("all", deny=["shell:rm *"]), f"shell:{command}") == "ask"
    assert verdict(policy("all"), f"shell:{command}") == "allow"


@pytest.mark.parametrize(
    "command",
    ["PAGER=x git diff", "PATH=.; git diff", "export A=1; git diff", "env A=1 git diff", "A=1 sh -c 'git diff'",
     "for PATH in .; do git diff; done", "./env git diff", "./git diff"],
)  # fmt: skip
def test_a_rule_does_not_cover_the_command_with_other_variables_or_another_program(policy, command):
    assert verdict(policy(allow=LOOKING), f"shell:{command}") == "ask"


@pytest.mark.parametrize(
    ("command", "in_edits"),
    [
        *((f"echo a {sign} notes.txt", "allow") for sign in (">", ">>", "&>", "2>", ">|", ">&")),
        *((f"echo a > {path}", "ask") for path in ("../x", "out/x", "~/x", ".git/config", "$X", ".en*")),
        ("cat <<E > notes.txt\na\nE", "allow"),
        ("git diff --output=../x", "ask"),
        ("find . -fprint ../x", "ask"),
        ("cd src && echo a > b", "allow"),
        ("cd .git && echo a > config", "ask"),
        ("cd $X && echo a > b", "ask"),
        ("for a in 1 2; do echo a > b; cd src; done", "ask"),
    ],
)
def test_a_redirection_is_a_write(policy, command, in_edits):
    assert [verdict(policy(mode, allow=LOOKING), f"shell:{command}") for mode in ("ask", "edits")] == ["ask", in_edits]


@pytest.mark.parametrize(
    "command",
    [
        *("cat .env", "cat < .env", "cat plain.txt", "cat .e*", "cd src; cat ../.env", "cat ../*/.env"),
        "for f in *.txt; do cat $f; done",
        *("cat ~/work/.env", "cat $HOME/work/.env", 'cat "${HOME}/work/.env"', 'cat "$HOME"/w*/.env'),
        *("git diff HEAD:.env", "python --file=.env", "python -d @.env", "cat " + "notes.txt " * 400 + ".env"),
    ],
    ids=lambda command: command[:30],
)
def test_a_command_does_not_show_a_file_that_read_may_not(policy, command):
    assert verdict(policy(allow=LOOKING), f"shell:{command}") == "ask"
    assert verdict(policy("auto"), f"shell:{command}", sandboxed=True) == "ask"
    assert verdict(policy("all", deny=["read:.env*"]), f"shell:{command}") == "deny"


def test_a_command_does_not_search_a_folder_that_read_may_not(policy, tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / "work/venv/.env").mkdir(parents=True)
    assert verdict(policy("all", deny=["read:src/**"]), "shell:grep -r a src") == "deny"
    commands = ("grep -r a ~/.ssh", "grep -r a venv/.env")
    assert [verdict(policy(allow=["shell:grep *"]), f"shell:{each}") for each in commands] == ["ask", "allow"]


def test_wildcards_that_match_too_much_to_check_ask_if_a_rule_might_apply(policy, tmp_path):
    for number in range(400):
        (tmp_path / f"work/src/{number}.py").touch()
    assert verdict(policy("auto"), "shell:wc src/*", sandboxed=True) == "allow"
    assert verdict(policy("auto"), "shell:wc src/* .env", sandboxed=True) == "ask"
    assert verdict(policy("all", deny=["read:a.py"]), "shell:wc src/*") != "allow"


def test_a_deny_rule_sees_through_options_and_unexpanded_words(policy):
    strict = policy("all", deny=["shell:git push*"])
    commands = ("git -C src push", "git > /dev/null push", "git $VERB", "git log $RANGE")
    assert [verdict(strict, f"shell:{command}") for command in commands] == ["deny", "deny", "ask", "allow"]


@pytest.mark.parametrize("wanted", ["read:a/b/.env.local", "read:plain.txt", "read:../outside/.env", "edit:.env"])
def test_a_deny_rule_holds_at_any_depth_through_links_and_for_edits(policy, wanted):
    assert verdict(policy("all", allow=["read:.env*", "edit:.env"], deny=["read:.env*"]), wanted) == "deny"


def test_an_ask_rule_beats_allow_rules_and_the_mode(policy):
    decision = policy("all", allow=["shell:git *"], ask=["shell:git push*"]).judge(need("shell:git push"))
    assert (decision.verdict, decision.rules) == ("ask", ())
    assert "shell:git push*" in decision.reason


@pytest.mark.parametrize(
    ("wanted", "rules"),
    [
        ("shell:git status -s && rm -r build", ("shell:git status *", "shell:rm -r build")),
        ("shell:timeout 9 rm *.o > log", (r"shell:rm \*.o", "edit:log")),
        ("shell:A=1 pytest -x", ("shell:A=1 pytest -x",)),
        ("shell:ls | xargs wc", ("shell:ls *", "shell:xargs wc", "shell:wc *")),
        ("shell:cat .env", ("shell:cat *", "read:.env")),
        ("shell:grep 'a\\*\\' b", ("shell:grep 'a\\\\\\*\\' b",)),
        ("edit:src/a?.py", (r"edit:src/a\?.py",)),
        ("edit:.git/config", ("edit:.git/config",)),
        ("read:plain.txt", ("read:.env",)),
        ("fetch:example.com", ("fetch:example.com",)),
        ("network:Example.com:443", ("network:example.com",)),
        ("network:example.com:22", ("network:example.com:22",)),
        ("network:localhost:80", ("network:localhost:80",)),
    ],
)
def test_an_ask_offers_narrow_rules_that_settle_it(policy, wanted, rules):
    assert policy().judge(need(wanted)).rules == rules
    assert verdict(policy(allow=list(rules)), wanted) == "allow"


def test_the_rule_for_a_file_outside_names_its_real_path(policy, tmp_path):
    decision = policy().judge(need("read:out/b.txt"))
    assert decision.rules == (f"read:{os.path.realpath(tmp_path)}/outside/b.txt",)
    assert verdict(policy(allow=list(decision.rules)), "read:out/b.txt") == "allow"


def test_settings_and_hooks_that_are_links_into_the_workspace_are_guarded_there(policy, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").symlink_to(tmp_path / "work/notes.txt")
    (tmp_path / "work/.git/hooks").symlink_to("../src")
    verdicts = [verdict(policy("auto"), f"edit:{path}") for path in ("notes.txt", "src/pre-commit", "other")]
    assert verdicts == ["ask", "ask", "allow"]


@pytest.mark.parametrize(
    ("setting", "guarded"),
    [
        (("core.hooksPath", "tools/hooks"), "tools/hooks/pre-commit"),
        (("core.hooksPath", ".husky/_"), ".husky/pre-commit"),
        (("core.hooksPath", "."), "pre-push"),
        (("--global", "core.hooksPath", "~/work/hooks"), "hooks/pre-commit"),
        (("include.path", "../shared.gitconfig"), "shared.gitconfig"),
    ],
)
def test_what_git_runs_is_guarded_wherever_its_settings_put_it(policy, tmp_path, setting, guarded):
    def verdicts():
        wanted = (f"edit:{guarded}", f"shell:echo a > {guarded}", "edit:src/a.py")
        return [verdict(policy("edits", allow=["edit:**", "shell:echo *"]), text) for text in wanted]

    git(tmp_path / "work", "init", "-q")
    assert verdicts() == ["allow", "allow", "allow"]
    git(tmp_path / "work", "config", *setting, GIT_CONFIG_GLOBAL=str(tmp_path / ".gitconfig"))
    assert verdicts() == ["ask", "ask", "allow"]


@pytest.mark.parametrize(
    ("name", "size", "seen_before"),
    [("objects/info/alternates", 2**25, False), ("config", 2**25, True), ("HEAD", 0, True)],
)
def test_hooks_stay_guarded_while_git_cannot_read_the_repository(policy, tmp_path, name, size, seen_before):
    git(tmp_path / "work", "init", "-q")
    git(tmp_path / "work", "config", "core.hooksPath", "hooks")
    if seen_before:
        assert verdict(policy("edits"), "edit:hooks/pre-commit") == "ask"

    with (tmp_path / "work/.git" / name).open("a") as file:
        file.truncate(size)

    assert [verdict(policy("edits"), f"edit:{path}") for path in ("hooks/pre-commit", "a.py")] == ["ask", "allow"]


def test_a_read_only_agent_changes_nothing_in_any_mode(policy):
    wanted = ("edit:a", "shell:touch a", "cell:python", "read:a")
    assert [verdict(policy("all", read_only=True), text) for text in wanted] == ["deny", "deny", "deny", "allow"]


def test_a_child_has_no_more_rights_than_its_parent(policy):
    child = policy("all", allow=["shell:*"], parent=policy("edits", deny=["read:src"]))
    assert child.mode == "edits"
    assert [verdict(child, text) for text in ("shell:ls", "read:src/a.py", "edit:b")] == ["ask", "deny", "allow"]
    assert policy(parent=policy(read_only=True)).read_only


TREE = ["src/a.py", "src/.env", "src/keys/id_rsa", "src/private/b.txt", ".aws/config", ".env", "notes.txt"]
TREE += ["../outside/b.txt", "../outside/.env", "../outside/.ssh/known", "../home/agentls.db", "../home/.env"]
ROOTS = [".", "src", "src/keys", "src/private", ".aws", "..", "../outside", "../outside/.ssh", "../home"]
PATTERNS = [*TREE, *ROOTS, "**", "*", "src/**", "src/*", "*.txt", ".env*", "private", "~/outside/**", "**/keys/**"]


@pytest.mark.parametrize("seed", range(20))
def test_a_stricter_policy_never_shows_more_and_never_drops_a_warning(policy, tmp_path, seed):
    chance, modes = random.Random(seed), ["ask", "edits", "auto", "all"]
    files, roots = ([os.path.realpath(tmp_path / "work" / name) for name in names] for names in (TREE, ROOTS))

    def draw(most):
        return [f"read:{pattern}" for pattern in chance.sample(PATTERNS, chance.randint(0, most))]

    def shown(policy):
        """By a search of each folder, if the user approves whatever it asks."""
        open_roots = [root for root in roots if verdict(policy, f"read:{root}") != "deny"]
        found = [(root, file) for root in open_roots for file in files if file.startswith(f"{root}/")]
        return {(root, file) for root, file in found if policy.shows(file, approved=root)}

    for _ in range(10):
        mode, rules = chance.choice(modes), {"allow": draw(3), "ask": draw(2), "deny": draw(1)}
        loose, more = policy(mode, **rules), {"ask": draw(3), "deny": draw(1)}
        strict = chance.choice(
            [
                policy(mode, **rules | {key: more[key] + rules[key] for key in more}),
                policy(mode, **rules | {"allow": rules["allow"][1:]}),
                policy(chance.choice(modes[: modes.index(mode) + 1]), **rules),
                policy("all", **more, allow=draw(3), parent=loose),
                policy(mode, **rules, parent=policy("all", **more)),
            ]
        )
        assert shown(strict) <= shown(loose)
        for wanted in (f"{action}{file}" for file in files for action in ("read:", "edit:", "shell:cat ")):
            before, after = (each.judge(need(wanted)) for each in (loose, strict))
            assert ["allow", "ask", "deny"].index(before.verdict) <= ["allow", "ask", "deny"].index(after.verdict)
            if after.verdict == "ask" and "may hold secrets" in before.reason:
                assert "may hold secrets" in after.reason


def test_rules_do_not_crowd_out_a_warning(policy):
    decision = policy(ask=["shell:cat *", "read:src", "read:*.txt", "read:.*"]).judge(
        need("shell:cat src notes.txt .env")
    )
    assert decision.reason.startswith(".env may hold secrets.") and decision.reason.endswith("(2 more)")


def test_a_pattern_with_many_stars_is_still_matched_at_once(policy):
    rules = ["shell:" + "*a" * 40 + "b", "read:" + "**/a/" * 40 + "b"]
    assert verdict(policy("all", deny=rules), f"shell:echo {'a' * 5000} < {'a/' * 200}c") == "allow"


@pytest.mark.parametrize("piece", ["{,", "x["])
def test_a_long_word_that_only_looks_like_a_pattern_is_judged(policy, piece):
    assert verdict(policy("all", deny=["shell:echo *"]), f"shell:echo {piece * 20_000}") != "allow"


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ("shell", '"shell:*"'),
        ("bash:ls", '"shell:ls"'),
        ("Bash(npm test:*)", '"shell:npm test *"'),
        ("Write(src/**)", '"edit:src/**"'),
        ("git status", "ACTION:PATTERN"),
        ("fetch:https://example.com/docs", '"fetch:example.com"'),
        ("network:https://me@example.com:8443/simple", '"network:example.com:8443"'),
        ("network:.example.com", '"network:*.example.com"'),
        ("network:a.example, b.example", "one host"),
    ],
)
def test_a_malformed_rule_is_refused_with_the_likely_fix(rule, fix):
    with pytest.raises(AgentlsError) as caught:
        check_rule(rule)
    assert caught.value.type == "permission.invalid-rule"
    assert fix in caught.value.message
