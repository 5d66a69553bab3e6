import { createContext } from "preact";

import type * as p from "../src/protocol";

/** What tool cards need beyond their own part. Each is a context of its own, so a change redraws few of them. */
export const Workspace = createContext("");
export const Children = createContext<p.Session[]>([]);
/** The part that the first open ask is about. */
export const Asking = createContext<string | undefined>(undefined);
