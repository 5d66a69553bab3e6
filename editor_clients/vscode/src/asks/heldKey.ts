import * as vscode from "vscode";
import { commands, Component } from "../ui";

/** A key that is held down starts to repeat within this time. */
const REPEAT_MS = 750;

/** An answer closes its diff. A key that is still down would then edit the file behind that, or answer the next ask. */
export class HeldKey extends Component {
  private timer?: NodeJS.Timeout;

  constructor() {
    super();
    // While the context is set, the keys that answer are bound to this command.
    this.own(commands({ ignoreRepeat: () => this.ignoreRepeats() }), { dispose: () => clearTimeout(this.timer) });
  }

  /** Until the key has been up for a moment. */
  async ignoreRepeats(): Promise<void> {
    const held = (value: boolean) => vscode.commands.executeCommand("setContext", "agentls.keyHeld", value);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void held(false), REPEAT_MS);
    await held(true);
  }
}
