"""Holds each client's fold, which keeps a conversation current from events and deltas, to the daemon's own answers.

scenarios   what is played through the real daemon and the scripted model
recorder    writes down what a subscriber gets, and at each check what the daemon says the state is
states      what is compared

The logs are recorded anew in each test run, so they cannot go stale. `python -m tests.folds FOLDER` saves them.

A log is JSON: `{name, session, page, inbox, asks, steps}`. `session`, `inbox` and `asks` are as `session.get`,
`input.list` and `ask.list` gave them at the start, and `page` as `session.messages` did, newest first. Each step is
`{event}`, `{delta}` or `{check, expected}`. A client's test takes the `logs` fixture, plays each log through its fold,
notes its state at each check, and gives those states to `assert_agrees`.
"""
