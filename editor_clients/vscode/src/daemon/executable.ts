import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join } from "node:path";

import { expandHome } from "../paths";

// An editor started from the desktop often has a shorter PATH than a shell.
const USUAL_FOLDERS = ["~/.local/bin", "/opt/homebrew/bin", "/usr/local/bin"];

/** Finds a command. Relative folders are never searched: a repository must not be able to supply it. */
export async function findExecutable(command: string): Promise<string | undefined> {
  const folders = [...(process.env.PATH ?? "").split(delimiter), ...USUAL_FOLDERS];
  const candidates = command.includes("/") ? [command] : folders.map((folder) => join(folder, command));
  for (const candidate of candidates.map(expandHome).filter(isAbsolute)) {
    try {
      await access(candidate, constants.X_OK);
      if ((await stat(candidate)).isFile()) return candidate;
    } catch {
      continue;
    }
  }
  return undefined;
}
