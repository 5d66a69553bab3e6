/** Taking a prompt back. It returns whole to the composer, ready to be changed. */

import type { App } from "../app";
import type * as p from "../protocol";
import { choose, chooseTake, warnings } from "../review/messages";
import { busy } from "../ui";

export async function rewind({ daemon, chat, decisions, view }: App, messageId: string): Promise<void> {
  const { target } = chat;
  const list = async () =>
    (await daemon.request("changes.list", { ...target, fromTurn: messageId, brief: true })).items;
  const choice = await chooseTake(list, ask);
  if (!choice) return;
  const draft = await daemon.request("draft.get", { ...target, id: messageId });
  await daemon.request("session.interrupt", target);
  const files = choice === "chat" ? { revert: false } : { take: choice };
  const rewinding = daemon.request("session.rewind", { ...target, messageId, ...files });
  decisions.rewound(target.sessionId, await busy("Rewinding", rewinding));
  await view.compose(draft);
}

function ask(files: p.FileChange[]) {
  const detail = `This prompt and all that follows leave the conversation. Your own edits stay.${warnings(files)}`;
  return choose("Rewind to here?", detail, {
    commands: "Rewind Chat and Files",
    all: files.some(({ uncertain }) => uncertain) && "Rewind Uncertain Files Too",
    chat: "Rewind Chat Only",
  });
}

export async function fork({ daemon, chat, view }: App, messageId?: string): Promise<void> {
  const { target } = chat;
  const draft = messageId ? await daemon.request("draft.get", { ...target, id: messageId }) : {};
  const { id } = await daemon.request("session.fork", { ...target, messageId });
  await chat.open(id);
  await view.compose(draft);
}

export async function withdraw(
  { daemon, chat, view }: App,
  { id, kind, synthetic, instructions }: p.Input,
): Promise<void> {
  const { target } = chat;
  const draft = kind === "prompt" && !synthetic ? await daemon.request("draft.get", { ...target, id }) : {};
  await daemon.request("input.withdraw", { ...target, inputId: id });
  view.putBack(instructions ? { text: `/compact ${instructions}` } : draft);
}
