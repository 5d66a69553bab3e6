"""What the state machine reads from a session's log, and what must hold of it."""

import itertools


def state_shown_by(event):
    data = event.data
    error = data.get("error", {})
    crash = "crash" if "unexpectedly" in error.get("message", "") else None
    detail = crash or error.get("type") or data.get("outcome") or (event.type == "ask.closed" and data["answer"])
    detail = "report" if event.type == "input.admitted" and data["input"]["synthetic"] else detail
    return f"{event.type} {detail or (data['message']['reason'] if event.type == 'compaction.started' else '')}"


def assert_turns_keep_their_sender(events, by_input):
    """A turn's commands all have one client's environment: with `by_input`, that of the prompt which began it."""
    senders, begun = set(), False
    for event in events:
        data = event.data
        if event.type == "turn.ended":
            senders, begun = set(), False
        elif event.type == "step.started":
            begun = True
        elif event.type == "input.promoted" and by_input and not begun and " from " in data["message"]["text"][:20]:
            senders = {data["message"]["text"][-1]}
        elif event.type == "tool.completed" and data["output"].startswith("sent by "):
            senders.add(data["output"][8])
            assert len(senders) == 1, event


def assert_background_work_follows_the_history(events, withdrawn):
    """A job goes with the message that started it. While that stays, its report is heard or waits, exactly once."""
    history, waiting, reports, commands, jobs = [], set(), {}, {}, []
    for event in events:
        data = event.data
        match event.type:
            case "input.admitted" if data["input"]["synthetic"]:
                reports[data["input"]["id"]] = data["input"]["startedBy"], data["input"]["text"]
                waiting.add(data["input"]["id"])
            case "input.withdrawn":
                waiting.discard(data["inputId"])
            case "input.promoted" | "message.copied":
                waiting.discard(data["message"]["id"])
                history.append(data["message"]["id"])
            case "step.started":
                history.append(data["messageId"])
            case "tool.called":
                commands[data["input"].get("command")] = data["messageId"]
            case "jobs.updated":
                jobs = data["jobs"]
            case "session.rewound":
                del history[history.index(data["messageId"]) :]
                assert all(commands[each["command"]] in history for each in jobs), event
    due = {each for each in reports.values() if each[0] in history} - {reports.get(key) for key in withdrawn}
    kept = sorted(each for key, each in reports.items() if key in waiting or key in history)
    assert kept == sorted(due), (kept, due)


def assert_only_compacts(events, stopped_at):
    """A stopped session starts a run only for a compaction that waits, and takes no prompt in it."""
    waiting = set()
    for event in events:
        if event.type == "input.admitted" and event.data["input"]["kind"] == "compaction":
            waiting.add(event.data["input"]["id"])
        elif event.type == "compaction.started":
            waiting.discard(event.data["message"]["id"])
        elif event.seq > stopped_at:
            assert event.type not in ("input.promoted", "step.started"), event
            assert event.type != "run.started" or waiting, event


def written_in_a_worktree(events):
    if "worktree" in events[0].data:
        for event in itertools.takewhile(lambda event: event.type != "worktree.discarded", events):
            if event.type == "tool.called" and event.data["name"] == "write" and event.data["input"]:
                yield event.data["input"]["path"]
