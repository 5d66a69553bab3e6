"""What `look:*` frees, and what it never does."""

import pytest

LOOKS = [
    *("grep -r one --include=*.{py,txt} --exclude-dir={conf,odd}", "cat {a,b}.txt", "sed 's/[^/]*$//' a.txt"),
    *("ls", "ls -la src ROOT/conf", "ls .env", "ls -R", "pwd", "cat a.txt", "head -5 src/*.py", "tail -n 3 missing"),
    *("wc -l src/a.py | sort -rn | uniq -c", "cut -d / -f1 a.txt", "diff a.txt b.txt", "diff <(sort a.txt) b.txt"),
    *("grep -rn one src", "grep -r one --include='*.py' .", "grep -r one --include=*.py", "grep .env a.txt"),
    *("grep -r one --exclude=.env --exclude-dir=conf .", 'grep -E "one$|two$" a.txt', "rg one src", "rg -t py one"),
    *("rg --files", "ls | rg one", "find . -name '*.py' -not -path './.git/*'", "sed -n '1,2p;$p' a.txt"),
    *("sed -E 's/(a|b)[0-9]*/\\1/g' a.txt", "awk -F: 'NR > 1 {print $1}' a.txt", "jq -r --arg a b '.env' data.json"),
    *("cd src && cat ../a.txt", "cd ROOT && ls", "timeout 5 cat a.txt 2>&1", "LC_ALL=C sort < a.txt 2>/dev/null"),
    *("[ -f a.txt ] && echo yes || echo no", 'echo "in $(pwd): $?"', "which python", "/bin/cat a.txt"),
    *(
        'for f in src/*.py; do echo "$f"; wc -l $f; done',
        "f=a.txt; cat $f",
        'BASE_SHA=$(git rev-parse HEAD); echo "$BASE_SHA"',
    ),
    *("git status -sb", "git log --oneline --graph --all -20", "git log --stat", "git diff", "git diff HEAD~1 -- src"),
    *(
        "git show",
        "git show HEAD~1 --stat",
        "git show HEAD:a.txt",
        "git log -p -1",
        "git log -p -- src",
        "git blame a.txt",
    ),
    *("git grep one", "git -C src --no-pager log -3", "git branch -a", "git branch --list 'ma*'", "git stash list"),
    *("git diff nowhere...HEAD", "git remote -v", "git config user.name", "git ls-files", "git cat-file -p HEAD"),
    *("find . -name '*.py' | xargs wc -l", "find src -type f -print0 2>/dev/null | xargs -0 grep -n one", "ls | xargs"),
    *("find . -name '*.py' -exec grep -l one {} +", r"find src -type f -exec head -1 {} \;", "ls | xargs -n1 basename"),
    *("grep -rl one src | grep -v deep | sort | xargs -I{} cat {}", "git ls-files '*.py' | head -3 | xargs cat"),
    *("rg -l one src | xargs sed -n 1p", "git diff $(git merge-base HEAD main)", "echo 1+1 | bc"),
    *("wc -l $(find src -name '*.py' | sort)", "git diff --name-only HEAD | xargs wc", "grep a $(git ls-files src)"),
    *('for i in {1..3}; do echo "$i"; head -$i a.txt; done', "for i in $(seq 3); do git log -1 HEAD~$i || break; done"),
    *('BASE=$(git rev-parse HEAD~1); git log -p "$BASE"..HEAD', """awk '{print $1 "|" $2} NR > 1 {exit}' a.txt"""),
]
WRITES = [
    *("uniq {a,b}.txt", "sort {-o,c} a.txt"),
    *(
        "cat a.txt > c",
        "echo a >> c",
        "{ ls; } > c",
        "ls | sort > c",
        "cat <<E > c\na\nE",
        "timeout 1 ls &> c",
        "ls <> c",
    ),
    *("ls | tee c", "sed -i s/a/b/ a.txt", "sed -n 'w c' a.txt", "sed 's/a/b/w c' a.txt", "sed 's/[/]/a/w c/' a.txt"),
    *("sort -o c a.txt", "sort -roc a.txt", "sort --out=c a.txt", "cd odd && sort *", "uniq a.txt c", "uniq ?.txt"),
    *("xxd a.txt c", "awk '{print > \"c\"}' a.txt", "find . -delete", "find . -fprint c", "tree -o c", "file -C"),
    *("git diff --output=c", "git log --outp=c", "git branch new", "git branch -D main", "git tag v1", "git stash"),
    *("git config user.name B", "git reflog expire --all", "git symbolic-ref HEAD refs/heads/b", "git remote add a b"),
    *("date -s 1", "git fsck --lost-found", "hostname other"),
    *("find src -type f | xargs uniq", "find odd -type f -printf '%f\\n' | xargs sort", "find src -exec rm {} +"),
    *("find src -exec cat {} + -delete", "find src | xargs sed -i p", """awk '{print ";" > "c"}' a.txt"""),
    *("""awk '{print /;/ > "c"}' a.txt""", "cd odd && grep -rl a | xargs sort"),
]
STARTS = [
    *(
        "./canary",
        "rg --pre ./canary one",
        "rg -z one",
        "sed '1e ./canary' a.txt",
        "sed s/a/ls/e a.txt",
        "sed -f a.txt",
    ),
    *("awk 'BEGIN {system(\"./canary\")}'", "awk '{print | \"sh\"}' a.txt", "sort --compress-program=./canary a.txt"),
    *("find . -exec ./canary {} +", "ls | xargs ./canary", "echo $(./canary)", "cat <(./canary)", "bash -lc ls"),
    *("git -c core.pager=./canary log", "git --exec-path=. status", "git diff --ext-diff", "git grep -O./canary one"),
    *("git log --format=%GS", "git log --show-signature", "GIT_EXTERNAL_DIFF=./canary git diff", "PATH=. ls", "./ls"),
    *("PATH=.; ls", "read PATH; ls", "printf %n PATH; ls", "for PATH in .; do ls; done", "exec -a rm cat a.txt"),
    *("RANDOM='a[$(./canary)]'", "x='-v a[$(./canary)]'; [ $x ]", "git fetch", "git ls-remote", "git status --help"),
]
SECRETS = [
    "cat {a.txt,.e*}",
    *("cat .env", "cat plain.txt", "cat .e*", "cat .[e]nv", "cat p[[:alpha:]]ain.txt", "cat < .env", "cat .{env,a}"),
    *("grep -r a", "grep -rl a .", "grep -r a conf", "grep -f .env a.txt", "grep -r a --include='*.pem'", "rg a"),
    *("grep -r a --exclude=x --include='*.py'", "rg -uu a -g '.e*'", "ls | rg a < /dev/null", "diff src conf"),
    *("cat $(echo .env)", "f=.env; cat $f", "for f in .e*; do cat $f; done", "echo .env | xargs cat", "cd conf; cat *"),
    *(
        "f=a.txt; read f; cat $f",
        "env",
        "printenv",
        "set",
        "echo $API_TOKEN",
        'echo "$api_token"',
        "cat <<< $API_TOKEN",
    ),
    *("cat <<E\n$API_TOKEN\nE", 'x=$API_TOKEN; echo "$x"', "jq -n env", "jq -n '$ENV'", "jq -n --rawfile a .env '$a'"),
    *("awk 'BEGIN {print ENVIRON[\"API_TOKEN\"]}'", "awk 'BEGIN {getline < \".env\"}'", "sed 'r .env' a.txt"),
    *("wc --files0-from=.env", "strings @.env", "md5sum -c .env", "git blame --contents .env a.txt", "git config -l"),
    *("git log -p", "git show HEAD~1", "git diff HEAD~2", "git show HEAD~2:old.key", "git log -GHUSH", "git show BLOB"),
    *("git cat-file -p BLOB", "git show --stat kept", "git grep a HEAD~2", "git log -L1,1:old.key HEAD~2"),
    *("git diff --no-index .env a.txt", "git diff-tree -p HEAD~1", "git add -A && git diff --cached", "git status -v"),
    *("git show HEAD~1 -- ':!a.txt'", "git show 'HEAD^{/With}'", "git diff kept HEAD:a.txt", "git log --check"),
    *("git show --tags", "git tag --format='%(raw)'", "git stash list -- -p", "git grep -- a HEAD~2"),
    *("grep -r a /dev/stdin < .", 'echo "$(< .env)"', "read line < .env", "cat /dev/fd/3 3< .env"),
    *("find . -type f | xargs cat", "find . -name '*.txt' -exec cat {} +", "find conf -type d -exec grep -r a {} +"),
    *("find src -name none | xargs grep -r a", "git ls-files -o | xargs cat", "grep -h a a.txt | xargs cat"),
    *("find src | sed s/.*/.env/ | xargs cat", "find src 2>&1 | xargs cat", "find src | xargs -d c cat"),
    *("find src | xargs -I{} cat {}/../.env", "find src | head a.txt | xargs cat", "rg -rl a src | xargs cat"),
    *("cat $(find . -name '.e*')", "cat $(find src; echo .env)", "cat $(find src && git ls-files src)"),
    *("grep -r a $(find src -name none)", "cat $(find src)/../.env $(find src)", "cat $(find src)$(find src)"),
    *("for i in {0..2}; do git show HEAD~$i; done", "git diff --name-only -p | xargs cat"),
    *("git diff $(git rev-parse HEAD~2)", "git show $(git rev-parse kept)", "cat $(git rev-parse .env)"),
    *("K=$(git rev-parse HEAD~2:old.key); git cat-file -p $K", "key=$(git rev-parse HEAD~1); git show $key"),
]
OUTSIDE = [
    *("cat ../outside/far.txt", "cat out/far.txt", "cat links/*", "ls out", "ls ..", "ls ~", "ls $HOME", "ls .*"),
    *("echo ../*/*", 'for f in out/*; do echo "$f"; done', "echo $(echo 'out/*')", "cd out && ls", "cd; ls", "cd .."),
    *("cd out/.. && ls outside", "grep -R a links", "rg -L a links", "diff -r links src", "find -L . -name x"),
    *("find / -name x", "ls -RL", "du ..", "test -f /etc/passwd", "git -C .. status", "git diff ../outside a.txt"),
    *("cat /proc/self/environ", "cat < ../outside/far.txt", "cat src/../../outside/far.txt"),
    *("find links | xargs cat", "find .. -exec echo {} +", "grep -Rl a links | xargs cat"),
]


def test_it_frees_what_only_looks_and_is_suggested_for_it(project):
    assert [each for each in LOOKS if project.verdict(each, "ask") != "allow"] == []
    unaided = {each: project.judge(each, allow=[]) for each in LOOKS}
    assert [each for each, said in unaided.items() if (said.suggested, said.scope) != (("look:*",), "user")] == []


@pytest.mark.parametrize("commands", [WRITES, STARTS, SECRETS, OUTSIDE], ids=["write", "start", "secret", "outside"])
def test_it_frees_nothing_else(project, commands):
    assert [each for each in commands if project.verdict(each) != "ask"] == []


def test_a_read_only_agent_may_do_just_that_whatever_the_mode_and_the_rules(project):
    assert [each for each in LOOKS if project.verdict(each, "ask", allow=[], read_only=True) != "allow"] == []
    others = [*WRITES, *STARTS, *SECRETS, *OUTSIDE]
    assert [each for each in others if project.verdict(each, "all", allow=["shell:*"], read_only=True) != "deny"] == []


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("grep -r a --exclude-dir=conf", ".env may hold secrets"),
        ("git log -p", "old.key may hold secrets"),
        ("sort -o c a.txt", "option -o"),
        ("sed /w a.txt", "may do more than print"),
        ("cat out/far.txt", "outside the workspace"),
        ("echo $API_TOKEN", "$API_TOKEN"),
    ],
)
def test_the_ask_says_why(project, command, reason):
    assert reason in project.judge(command).reason


def test_the_rules_for_reading_hold(project):
    commands = ("cat src/deep/b.py", "grep -r a src", "rg a src", "find src", "git grep a", "cat src/a.py", "ls src")
    verdicts = [project.verdict(each, deny=["read:src/deep"]) for each in commands]
    assert verdicts == ["deny", "ask", "ask", "ask", "ask", "allow", "allow"]
    assert [project.judge(each, deny=["read:src/deep"]).reason for each in commands[:2]] == [
        'The rule "read:src/deep" forbids this.',
        'It would look at what the rule "read:src/deep" denies.',
    ]
    commands = ("cat out/far.txt", "cd out && grep -r a .", "cat .env", "cd out && git commit")
    allow = ["look:*", "read:../outside", "read:.env", "shell:git commit *"]
    assert [project.verdict(each, allow=allow) for each in commands] == ["allow", "allow", "allow", "ask"]


def test_xargs_is_followed_only_where_it_keeps_names_whole(project):
    project.write("src/a .env b.md", "a\n")
    project.write("conf/*.md", "a\n")
    commands = (
        *("find src -name '*.md' | xargs cat", "grep -rl a src | xargs cat"),
        *("cat $(find src -name '*.md')", "cat $(find conf -name '?.md')"),
        *("find src -name '*.md' -print0 | xargs -0 cat", "find src -name '*.md' -exec cat {} +"),
    )
    assert [project.verdict(each) for each in commands] == ["ask"] * 4 + ["allow"] * 2


def test_it_lends_xargs_and_git_s_values_to_no_other_rule(project):
    commands = (
        *("find src | xargs rm", "git add a && git ls-files src | xargs cat", "git add a; git show $(git rev-parse @)"),
        'git add a && echo "$(git rev-parse HEAD)"',
    )
    verdicts = [project.verdict(each, allow=["look:*", "shell:rm *", "shell:git add *"]) for each in commands]
    assert verdicts == ["ask", "ask", "ask", "allow"]


def test_unsaved_text_counts_as_a_command_would_see_it(project):
    commands = ("grep -r a src", "rg a src", "cat src/*", "cat src/*.py")
    assert [project.verdict(each, unsaved=["src/new.pem"]) for each in commands] == ["ask", "ask", "ask", "allow"]
    assert [project.verdict(each, unsaved=[".gitignore"]) for each in commands] == ["allow", "ask", "allow", "allow"]


def test_it_can_be_asked_for_or_denied(project):
    assert [project.verdict(each, "all", ask=["look:*"]) for each in ("ls", "touch a")] == ["ask", "allow"]
    assert project.verdict("git log", deny=["look:*"], read_only=True) == "deny"
    assert project.verdict("git log", deny=["shell:git log*"]) == "deny"


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "diff.external", "diff.a.textconv", "filter.a.clean", "gpg.program", "remote.a.promisor"]
)
def test_a_repository_whose_settings_start_programs_is_not_looked_at(project, key):
    assert project.verdict("git diff") == "allow"
    project.git("config", "include.path", "../more.ini")
    project.git("config", "--file", "more.ini", key, "./canary")
    assert key in project.judge("git diff").reason
    assert not (project.home / "started").exists()


def test_the_user_s_own_git_settings_are_theirs(project):
    project.git("config", "--global", "filter.lfs.clean", "git-lfs clean -- %f")
    assert project.verdict("git status") == "allow"


def test_nor_is_one_with_a_submodule_a_hook_or_a_look_alike_that_does(project):
    project.git("init", "-q", "--bare", "bare")
    project.git("config", "core.bare", "false", folder="bare")
    project.git("config", "core.worktree", str(project.root), folder="bare")
    assert project.verdict("cd bare && git status", allow=["look:*", "shell:git status *"]) == "ask"

    hook = project.write(".git/hooks/post-index-change", "#!/bin/sh\n")
    hook.chmod(0o755)
    assert "hook" in project.judge("git status").reason
    hook.unlink()

    project.git("init", "-q", "inner")
    project.git("commit", "-qm", "First", "--allow-empty", folder="inner")
    project.git("add", "inner")
    assert project.verdict("git status") == "allow"
    project.git("config", "core.fsmonitor", "../canary", folder="inner")
    assert project.verdict("git status") == "ask"


def test_a_remote_s_token_stays_unseen(project):
    project.git("remote", "add", "origin", "https://HUSH@example.invalid/a.git")
    commands = ("git remote -v", "git remote get-url origin", "git config remote.origin.url")
    assert {project.verdict(each) for each in commands} == {"ask"}


def test_git_shows_no_text_from_above_a_workspace_in_a_subfolder(project):
    commands = ("git log", "git diff .", "git show", "git diff", "git show HEAD:a.txt", "git grep a :/")
    assert [project.verdict(each, folder="src") for each in commands] == ["allow"] * 3 + ["ask"] * 3


def test_a_program_of_the_workspace_does_not_pass_for_the_system_s(project):
    project.write(".venv/bin/cat", "#!/bin/sh\n").chmod(0o755)
    project.env["PATH"] = f"{project.root}/.venv/bin:{project.env['PATH']}"
    assert [project.verdict(each) for each in ("cat a.txt", "head a.txt")] == ["ask", "allow"]


def test_it_does_not_widen_a_rule_that_has_a_variable(project):
    allow = ["look:*", 'shell:rm "$file"', "shell:cat *", "shell:pytest *"]
    commands = ('file=a.txt; rm "$file"', "file=.env; cat -- $file", "name=a; pytest -k $name")
    assert [project.verdict(each, allow=allow) for each in commands] == ["ask", "ask", "allow"]
