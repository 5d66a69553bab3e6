import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";

import { act, call, ignore } from "./host";

const PLACE = /^([^\s#]+?)(?:(?::|#L)(\d+)[-:L\d]*)?$/;
/** In prose, only a name with a folder or a line number is worth a look. */
const IN_PROSE = /(?<![\w./~-])((?:[\w.~-]*\/){1,20}[\w.-]*\.\w+(?::\d+)?|[\w-]+\.\w+:\d+)/;

const files = new Set<string>();

/** Links its children to `place`, such as `src/a.py:12`, if that is a file or a buffer. It has no `href` for VS Code to follow. */
export function FileLink({ place, children }: { place: string; children: ComponentChildren }) {
  const [, path, line] = (place.length < 300 && /[./:]/.test(place) && PLACE.exec(place)) || [];
  const [, setFound] = useState<string>();
  useEffect(() => {
    if (!path || files.has(path)) return;
    call("isFile", path).then((isFile) => isFile && files.add(path) && setFound(path), ignore);
  }, [path]);
  if (!path || !files.has(path)) return <>{children}</>;
  const open = () => act("openFile", path, Number(line ?? 0));
  return (
    <span
      class="link"
      role="link"
      tabIndex={0}
      title={`Open ${place}`}
      onClick={open}
      onKeyDown={({ key }) => key === "Enter" && open()}
    >
      {children}
    </span>
  );
}

/** The daemon's sentences put commands and settings in backticks. */
export function sentence(text: string): ComponentChildren {
  return text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? <code>{piece}</code> : withFileLinks(piece)));
}

export function withFileLinks(text: string): ComponentChildren {
  if (text.length > 10_000 || !/[/:]/.test(text)) return text;
  return text.split(IN_PROSE).map((piece, index) => (index % 2 ? <FileLink place={piece}>{piece}</FileLink> : piece));
}
