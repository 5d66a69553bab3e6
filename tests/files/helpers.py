from agentls.testing.model import Call


async def propose(agentls, chat, name, **arguments):
    """Has the model make one call, and returns the turn: over, or stopped at an ask."""
    agentls.model.reply(Call(name, arguments))
    agentls.model.reply("Done.")
    return await chat.send("Go")


async def use(agentls, chat, name, **arguments):
    """What the model gets for a call that must succeed."""
    [call] = (await propose(agentls, chat, name, **arguments)).calls
    assert call.status == "completed", call.error
    return call.output


async def fail(agentls, chat, name, **arguments):
    """What the model gets for a call that must fail."""
    [call] = (await propose(agentls, chat, name, **arguments)).calls
    assert call.status == "failed", call.output
    return call.error.message


def change(path, old, new, **more):
    return {"path": path, "old_string": old, "new_string": new, **more}


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def as_gpt(agentls):
    """Makes the scripted model one of the family that is offered `apply_patch`."""
    agentls.configure('model = "scripted/gpt-5"\n[providers.scripted.models.gpt-5]\ncontext = 200000')
