"""Takes the chat's pictures for the README: `python -m tests.chat.picture`. It needs tmux and the DejaVu fonts."""

import tempfile

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call
from agentls_protocol.messages import Tokens
from tests.chat.tmux import ASKING, Tmux
from tests.helpers.calls import edit
from tests.helpers.screenshots import THEMES, render

COLUMNS = 96
SOURCE = """\
def subtotal(items):
    return sum(item.price for item in items)

def total(items, discount=0):
    return round(subtotal(items) * (1 - discount), 2)
"""
ANSWER = """\
The tests show **two bugs** in `cart.py`:

| Case | Expected | Got |
| --- | --: | --: |
| 3 × tea at 4.00 | 12.00 | 4.00 |
| 10% off 10.00 | 9.00 | -90.00 |
"""


def script(model):
    states = {"Count each item's quantity": "done", "Take the discount as a percentage": "in-progress"}
    todos = [{"text": text, "status": status} for text, status in (states | {"Run the tests": "pending"}).items()]
    model.reply(Call("read", {"path": "test_cart.py"}))
    model.reply(ANSWER, edit("cart.py", "item.price", "item.price * item.quantity"))
    model.reply(Call("todo", {"todos": todos}), usage=Tokens(input=8100, output=310))
    model.reply(edit("cart.py", "1 - discount", "1 - discount / 100"))


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(folder) as rig:
            rig.seed({"cart.py": SOURCE, "test_cart.py": "import cart\n"})
            rig.configure("providers.scripted.models.test = { context = 200000, price = { input = 3, output = 15 } }")
            script(rig.model)
            async with Tmux.start(rig, "The totals in @cart.py are wrong", columns=COLUMNS, rows=60) as chat:
                await chat.answer("y")
                await chat.until("discount / 100")
                await chat.until(ASKING)
                capture = (await chat.screen("-e")).split("\n", 2)[2]
    for theme in THEMES:
        render(capture, COLUMNS, theme).save(f"docs/images/chat-{theme}.png", optimize=True)


if __name__ == "__main__":
    anyio.run(main)
