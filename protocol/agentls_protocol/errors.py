"""The one exception that crosses the wire, the registry of its types, and what a user can do about each."""

TYPE_CHECKING = False  # the forwarder imports this module, and `typing` would add half to its start-up time
if TYPE_CHECKING:
    from typing import Literal

    Action = Literal[
        "resume", "compact", "set-key", "pick-model", "pick-agent", "pick-mode", "open-settings", "doctor",
        "new-session", "pick-session", "review", "fork", "export", "plan", "findings", "worktree", "apply", "discard",
        "pick-effort",
    ]  # fmt: skip
else:

    def __getattr__(name):
        if name != "Action":
            raise AttributeError(name)
        from typing import Literal

        return Literal[tuple(ACTIONS)]


ACTIONS: dict[str, tuple[str, str]] = {
    "resume": ("Resume", "Calls `session.resume`."),
    "compact": ("Compact", "Calls `session.compact`."),
    "set-key": ("Set API Key", "Offers `provider.list`, for `provider.login`."),
    "pick-model": ("Change Model", "Offers `model.list`, for `session.update`."),
    "pick-agent": ("Change Agent", "Offers `agent.list`, for `session.update`."),
    "pick-mode": ("Change Mode", "Offers the modes, for `session.update`."),
    "pick-effort": ("Change Effort", "Offers `effort.list`, for `session.update`."),
    "open-settings": ("Open Settings", "Opens the file that `daemon.status` names as `config`."),
    "doctor": ("Check Setup", "Shows `daemon.doctor`."),
    "new-session": ("New Session", "Leaves this session for a new one."),
    "pick-session": ("Switch Session", "Offers `session.list`."),
    "review": ("Review Changes", "Shows `changes.list`."),
    "plan": ("Open Plan", "Shows the session's `plan`, to edit and decide on. With none, changes to the `plan` agent."),
    "findings": ("Show Findings", "Shows `review.get`."),
    "fork": ("Fork", "Calls `session.fork`, and goes on in the copy."),
    "export": ("Export", "Shows `session.export`."),
    "worktree": ("Worktree", "Shows `worktree.diff`. With no worktree, starts a new session in one."),
    "apply": ("Apply", "Calls `worktree.apply`."),
    "discard": ("Discard", "Calls `worktree.discard`, and asks first if work would be lost."),
}
"""Each action's label, and what a client does for it."""

ERRORS: "dict[str, tuple[str, *tuple[Action, ...]]]" = {
    "aborted": ("The work was interrupted or refused, or the daemon stopped.",),
    "access.denied": ("The client's access is too low.",),
    "agent.unknown": ("No agent has that name.", "pick-agent"),
    "ask.answered": ("Another answer came first.",),
    "ask.gone": ("The ask's run is over.",),
    "ask.invalid-answer": ("The answer does not fit the kind of ask.",),
    "ask.not-found": ("No ask has that id.",),
    "ask.unanswered": ("The Python client met an ask and has no handler for it.",),
    "attachment.invalid": ("An attachment or a mentioned file cannot be read or shown.",),
    "blob.not-found": ("The session has no such blob.",),
    "call.failed": ("`agentls call` got an error.",),
    "changes.forgotten": ("The text needed for a revert is no longer stored.",),
    "changes.hunk-not-found": ("No hunk under review has that id.",),
    "changes.nothing-to-restore": ("There is no such revert, or keep, to undo.",),
    "client.error": ("A client answered the daemon's request with an error.",),
    "client.gone": ("A client left before it answered.",),
    "command.invalid": ("A slash command is broken, or was given something that it cannot use.",),
    "command.needs-client": ("A built-in command that needs a screen was sent as a prompt.",),
    "compaction.empty": ("The model gave no summary.", "compact", "pick-model"),
    "compaction.no-room": ("A summary would be no shorter than the history.", "pick-model", "new-session"),
    "compaction.unavailable": ("There is nothing to summarise.",),
    "config.invalid": ("A settings file is broken.", "open-settings"),
    "connection.closed": ("The client has closed its connection.",),
    "connection.lost": ("The connection to the daemon broke.",),
    "context.too-large": ("A context entry is over its limit.",),
    "context.too-many": ("The session has too many context entries.",),
    "cursor.invalid": ("The cursor or `afterSeq` is not one that the daemon gave.",),
    "daemon.busy": ("The daemon has work in hand, and stops only by force.",),
    "daemon.network-home": ("The daemon's data is on a network file system, or another machine is using it.",),
    "daemon.not-running": ("No daemon runs.",),
    "daemon.out-of-memory": ("The system gave the daemon no more memory.",),
    "daemon.out-of-descriptors": ("The daemon has as many files, sockets and pipes open as it may.",),
    "daemon.outdated": ("The daemon's install was replaced, moved or removed, and this needs more of it.",),
    "daemon.running": ("Another daemon runs already.",),
    "daemon.stopping": ("The daemon is shutting down.",),
    "daemon.stuck": ("The daemon does not stop.",),
    "daemon.unreachable": ("The daemon does not answer on its socket.",),
    "daemon.unsafe": ("Another user could reach the daemon's socket.",),
    "editor.failed": ("The editor answered with an error.",),
    "editor.gone": ("The editor has left.",),
    "editor.refused": ("The editor did not take an edit.",),
    "editor.timeout": ("The editor did not answer in time.",),
    "editor.unconfirmed": ("The editor's text does not show an edit that it accepted.",),
    "editor.unsupported": ("The editor does not offer that.",),
    "export.failed": ("The export could not be written.",),
    "file.ambiguous": ("The text to replace occurs more than once.",),
    "file.conflict": ("Someone else changed the same lines.",),
    "file.encoding": ("The file's encoding cannot hold the new text.",),
    "file.invalid-notebook": ("A notebook is malformed, or a change would make it so.",),
    "file.invalid-patch": ("A patch is malformed.",),
    "file.invalid-path": ("That cannot be a file's name.",),
    "file.no-match": ("The text to replace is not in the file.",),
    "file.not-found": ("There is no such file or buffer.",),
    "file.not-regular": ("That is a folder, a device or a pipe.",),
    "file.partly-changed": ("A change to several files failed, and not all could be put back.", "review"),
    "file.too-large": ("The file is over the limit.",),
    "file.unreadable": ("The file cannot be read.",),
    "file.unsaved": ("Unsaved changes in an editor are in the way.",),
    "file.unwritable": ("The file cannot be written.",),
    "finding.not-found": ("The review has no such finding, or no open one.",),
    "image.invalid": ("An image is damaged or too large.",),
    "input.conflict": ("The prompt's id was used for something else.",),
    "input.empty": ("The prompt is empty.",),
    "input.not-found": ("The session has no input with that id.",),
    "input.taken": ("The input has joined the conversation already.",),
    "input.too-large": ("The prompt has too much text or too many attachments.",),
    "input.too-many": ("Too many inputs are waiting.",),
    "input.withdrawn": ("The input was taken back.",),
    "install.failed": ("An editor's plugin could not be installed.",),
    "install.missing": ("The editor or its plugin was not found.",),
    "install.occupied": ("Something else is where the plugin would go.",),
    "instructions.unreadable": ("A file of instructions cannot be read.",),
    "internal": ("A request met a bug in the daemon.",),
    "job.not-found": ("No job has that id, or the daemon has restarted since.",),
    "keyring.unavailable": ("The system's keyring is locked, or cannot be reached.", "set-key"),
    "limit.no-price": ("A turn has a cost limit, and its model has no price.", "open-settings", "pick-model"),
    "limit.reached": ("A turn has reached one of its own `limits`.",),
    "login.failed": ("A key or a setting is malformed, or a sign-in was refused or came to nothing.",),
    "message.not-a-prompt": ("A rewind needs a user message.",),
    "message.not-found": ("The session has no message with that id.",),
    "mcp.login-failed": ("Signing in to an MCP server, or out of it, did not work.",),
    "mcp.unknown": ("No enabled MCP server has that name.",),
    "model.none": ("No model is set up.", "set-key", "pick-model"),
    "model.unknown": ("No model has that name.", "pick-model"),
    "output.invalid": ("The model's results kept missing the output schema.",),
    "output.missing": ("The model submitted no result.",),
    "permission.invalid-rule": ("A permission rule is malformed.", "open-settings"),
    "permission.rejected": ("A rule, a hook or the user said no.",),
    "plan.approved": ("The plan has been approved already.",),
    "plan.busy": ("A turn is under way.",),
    "plan.changed": ("The plan was edited or revised after it was shown.", "plan"),
    "plan.invalid": ("The plan is empty, or over the limit.",),
    "plan.none": ("The session has no plan.",),
    "port.not-found": ("No such port listens in the session's sandbox, or is published.",),
    "port.unavailable": ("The port could not be published.",),
    "provider.auth": ("The key is missing or wrong.", "set-key", "open-settings"),
    "provider.content-filter": ("The provider's filter stopped the request or the reply.", "pick-model"),
    "provider.context-overflow": ("The request does not fit the model's context.", "compact"),
    "provider.forbidden": ("The key may not do that.", "set-key", "pick-model", "open-settings"),
    "provider.invalid-output": ("The model's reply was malformed, empty or cut off.", "pick-model", "open-settings"),
    "provider.invalid-request": ("The provider refused the request.", "pick-model", "open-settings"),
    "provider.no-route": ("Nothing serves the model at that address.", "pick-model", "open-settings"),
    "provider.not-found": ("The provider does not know the model.", "pick-model", "open-settings"),
    "provider.quota": ("The account is out of credit.", "pick-model"),
    "provider.rate-limit": ("The provider wants fewer requests.",),
    "provider.server": ("The provider failed.",),
    "provider.timeout": ("The provider did not answer in time.",),
    "provider.transport": ("The connection to the provider failed.", "open-settings"),
    "provider.unknown": ("The provider failed in a way that is not known.",),
    "review.changed": ("The session has a later review.", "findings"),
    "review.incomplete": ("The reviewer reached a limit before it was done.",),
    "review.no-base": ("The branch has no base that git knows.",),
    "review.no-git": ("The workspace is in no git repository, or git cannot read it.",),
    "review.none": ("The session has no review.",),
    "review.too-large": ("Too many files differ.",),
    "rpc.cancelled": ("The request was cancelled.",),
    "rpc.framing": ("The framing is broken, and the connection closes.",),
    "rpc.invalid-params": ("The params do not fit the method.",),
    "rpc.invalid-request": ("The message is no valid request.",),
    "rpc.method-not-found": ("There is no such method.",),
    "rpc.not-initialized": ("The method needs `initialize` first.",),
    "rpc.parse": ("The message is not JSON.",),
    "rpc.too-large": ("The message is over the limit.",),
    "rpc.too-many": ("The client has too many requests open.",),
    "rule.not-found": ("No such rule is saved.",),
    "schema.invalid": ("That is not a usable JSON Schema.",),
    "search.failed": ("A search could not be run.",),
    "search.invalid": ("A search pattern is malformed.",),
    "secrets.failed": ("The file of stored keys cannot be read or written.",),
    "session.empty": ("The session has no prompt.",),
    "session.is-child": ("That cannot be done to a child session.",),
    "session.not-found": ("No session has that id.",),
    "session.title-too-long": ("The title is over the limit.",),
    "store.damaged": ("The store's file is damaged.", "doctor"),
    "store.failed": ("The store cannot be written.", "doctor"),
    "store.newer": ("A newer release wrote the store.",),
    "tool.execution": ("The tool ran and failed.",),
    "tool.forbidden": ("The step limit allows no more calls.",),
    "tool.invalid-input": ("The call's arguments do not fit the tool.",),
    "tool.name-taken": ("A client's tool has the name of a built-in one.",),
    "tool.result-missing": ("The provider ran a tool and sent no result.",),
    "tool.unknown": ("The model called a tool that it does not have.",),
    "trust.changed": ("The settings changed after they were shown.",),
    "unknown": ("A run met a bug in the daemon.",),
    "usage": ("A command line is wrong.",),
    "workspace.invalid": ("The workspace is not an absolute path in UTF-8.",),
    "workspace.missing": ("The workspace is not a folder.",),
    "worktree.at-work": ("The session's turn is under way.",),
    "worktree.branch-failed": ("The worktree's work could not be committed to that branch.",),
    "worktree.busy": (
        "The repository is in the middle of a merge, a rebase or the like; or a session with one cannot move.",
    ),
    "worktree.failed": ("The worktree could not be made or read, as when the disk is full.",),
    "worktree.missing": ("The worktree's folder has been deleted.",),
    "worktree.no-git": ("A worktree needs git, and a repository.",),
    "worktree.none": ("The session has no worktree of its own.",),
    "worktree.unapplied": ("The worktree has work that was never applied.",),
    "worktree.uncommitted": ("The work builds on the user's uncommitted work. `uncommitted` takes that in.",),
}
"""Each error type's meaning, then its remedies, the best first. A type that was released stays."""


def as_remedies(*actions: "Action") -> list[dict[str, str]]:
    """Remedies as they go on the wire."""
    return [{"action": action, "label": ACTIONS[action][0]} for action in actions]


class AgentlsError(Exception):
    """A failure with a stable `type`, such as `session.not-found`, and a sentence that says what to do."""

    provider: str | None = None
    """The provider whose request failed."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type
        self.message = message

    @property
    def actions(self) -> "tuple[Action, ...]":
        """What the user can do about it, the best first."""
        return ERRORS.get(self.type, ("",))[1:]
