"""What tests of several areas share. An area's own driver stays in its folder.

calls       what the scripted model can say
turns       running a turn, most often with one call
views       reading a turn, a request or a session
checks      refusals, and the programs that a test needs
event_log   the log's grammar, and a store that fails
probe       tools that run until the test lets them finish
processes   proving that programs have ended
"""
