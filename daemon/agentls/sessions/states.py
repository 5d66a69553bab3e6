"""A session's states, and every way from one to another. `runtime.py` follows this table and decides nothing else."""

from enum import Enum, auto


class State(Enum):
    IDLE = auto()
    """The last run completed. Input wakes it, and so does a report."""
    RUNNING = auto()
    STOPPING = auto()
    """The run was interrupted, and is winding down."""
    STOPPED = auto()
    """It was just loaded, interrupted or rewound, or its run did not complete. Reports wait for the user's input."""
    COMPACTING = auto()
    """A stopped session is compacted on request, and stays stopped."""
    UNSETTLED = auto()
    """The run is over, but the store has not yet taken its end."""
    CLOSED = auto()
    """It was deleted, or the daemon is shutting down."""


class Trigger(Enum):
    INPUT = auto()
    """A client prompts or resumes, or a parent starts its child."""
    COMPACT = auto()
    REPORT = auto()
    """A job or a background child has ended."""
    INTERRUPT = auto()
    COMPLETED = auto()
    """The run ran out of input."""
    CUT_SHORT = auto()
    """The run was interrupted, failed or reached a limit."""
    STORE_FAILED = auto()
    CLOSE = auto()


AT_WORK = frozenset([State.RUNNING, State.STOPPING, State.COMPACTING])
"""The states that have a run. One starts when a session enters them."""

TRANSITIONS: dict[State, dict[Trigger, State]] = {
    State.IDLE: {
        Trigger.INPUT: State.RUNNING,
        Trigger.COMPACT: State.RUNNING,
        Trigger.REPORT: State.RUNNING,
        Trigger.INTERRUPT: State.STOPPED,
    },
    State.RUNNING: {
        Trigger.INTERRUPT: State.STOPPING,
        Trigger.COMPLETED: State.IDLE,
        Trigger.CUT_SHORT: State.STOPPED,
        Trigger.STORE_FAILED: State.UNSETTLED,
    },
    State.STOPPING: {
        Trigger.COMPLETED: State.STOPPED,
        Trigger.CUT_SHORT: State.STOPPED,
        Trigger.STORE_FAILED: State.UNSETTLED,
    },
    State.STOPPED: {Trigger.INPUT: State.RUNNING, Trigger.COMPACT: State.COMPACTING},
    State.COMPACTING: {
        Trigger.INPUT: State.RUNNING,
        Trigger.INTERRUPT: State.STOPPING,
        Trigger.COMPLETED: State.STOPPED,
        Trigger.CUT_SHORT: State.STOPPED,
        Trigger.STORE_FAILED: State.UNSETTLED,
    },
    State.UNSETTLED: {Trigger.COMPLETED: State.STOPPED, Trigger.CUT_SHORT: State.STOPPED},
    State.CLOSED: {},
}


def after(state: State, trigger: Trigger) -> State:
    """Any state can be closed. A trigger that its row does not list changes nothing."""
    return State.CLOSED if trigger is Trigger.CLOSE else TRANSITIONS[state].get(trigger, state)
