"""What the model may answer in the state machine."""

from agentls.testing.model import Call, Drop, Failure, Raw, Reasoning, Reply
from agentls_protocol.messages import Tokens
from tests.helpers.calls import delegate, edit, read, shell, write
from tests.helpers.workflow import PLAN

WINDOW = 50_000


def job(command):
    return Call("shell", {"command": command, "background": True})


# Each takes a gate to stall at, and a mark that no other reply has.
REPLIES = {
    "text": lambda gate, mark: Reply(Reasoning("Hm."), "Done."),
    "stalled text": lambda gate, mark: Reply("Half ", gate, "and the rest."),
    "stalled reasoning": lambda gate, mark: Reply(Reasoning("Hm"), gate, "Done."),
    "stalled arguments": lambda gate, mark: Reply(read(pause=gate)),
    "reads": lambda gate, mark: Reply("Looking.", read(), read("missing.txt"), gate),
    "command": lambda gate, mark: Reply(shell(f"echo {mark} >> up/ran.log")),
    "endless command": lambda gate, mark: Reply(shell(f"echo {mark} >> up/ran.log; sleep 600"), read()),
    "write and read": lambda gate, mark: Reply(Call("write", {"path": mark, "content": "x"}), read(mark), gate),
    "many writes": lambda gate, mark: Reply(*(write(f"{mark}/{number}") for number in range(5))),
    "question": lambda gate, mark: Reply(Call("question", {"question": "Which?"})),
    "child": lambda gate, mark: Reply(Call("delegate", {"tasks": ["one", "two"]})),
    "background child": lambda gate, mark: Reply(Call("delegate", {"tasks": ["one"], "wait": False})),
    "children apart": lambda gate, mark: Reply(delegate("one", "two", worktree=True)),
    "background child apart": lambda gate, mark: Reply(delegate("one", worktree=True, wait=False)),
    "edit of typed text": lambda gate, mark: Reply(read("mine.txt"), edit("mine.txt", "top\n", f"top\n{mark}\n")),
    "rewrite of typed text": lambda gate, mark: Reply(shell(f"sed -i '1a {mark}' mine.txt"), gate),
    "commit": lambda gate, mark: Reply(shell(f"git add -A; git commit -qm {mark}")),
    "plan": lambda gate, mark: Reply(PLAN),
    "quick job": lambda gate, mark: Reply(job(f"echo {mark} >> up/ran.log")),
    "job": lambda gate, mark: Reply(job(f"echo {mark} >> up/ran.log; read < up/jobs; echo x > {mark}")),
    "whose turn": lambda gate, mark: Reply(shell("echo sent by $SENDER"), gate),
    "bad calls": lambda gate, mark: Reply(Call("nothing", {}), Call("read", {"path": 1})),
    "full context": lambda gate, mark: Reply(read(), usage=Tokens(input=WINDOW)),
    "empty": lambda gate, mark: Reply(),
    "cut off": lambda gate, mark: Reply("And then", finish="length"),
    "filtered": lambda gate, mark: Reply("Well", finish="content-filter"),
    "dropped after a call": lambda gate, mark: Reply(shell(f"echo {mark} >> up/ran.log"), "And", gate, Drop()),
    "dropped in a call": lambda gate, mark: Reply("So", read(pause=Drop())),
    "garbage": lambda gate, mark: Reply("So", Raw(b"data: {not json\n\n"), Drop()),
    "overloaded": lambda gate, mark: Failure(503, "Overloaded"),
    "bad key": lambda gate, mark: Failure(401, "Bad key"),
    "overflow": lambda gate, mark: Failure(400, "prompt is too long: 60000 tokens > 50000 maximum"),
}
