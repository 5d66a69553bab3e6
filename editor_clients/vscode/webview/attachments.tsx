import { useEffect, useState } from "preact/hooks";

import { basename, fileName } from "../src/format";
import type * as p from "../src/protocol";
import { Icon } from "./controls";
import { act, call, ignore } from "./host";

function StoredImage({ name, blob, mediaType }: p.Attached) {
  const [data, setData] = useState<string>();
  useEffect(() => void call("blob", blob).then(setData, ignore), [blob]);
  const extension = /\w+/.exec(basename(mediaType))?.[0] ?? "png";
  return (
    <button class="flat picture" title={`Open ${name}`} onClick={() => act("openBlob", blob, `image.${extension}`)}>
      {data ? <img src={`data:${mediaType};base64,${data}`} alt={name} /> : <Icon name="file-media" />}
    </button>
  );
}

/** What the model was shown, exactly as it saw it. */
export function Attachments({ items }: { items: p.Attached[] }) {
  return (
    <div class="attachments">
      {items.map((item) =>
        item.mediaType.startsWith("image/") ? (
          <StoredImage {...item} />
        ) : (
          <button class="flat chip" title={item.name} onClick={() => act("openBlob", item.blob, item.name)}>
            <Icon name="file" />
            <span class="clip">{item.name.includes(":/") ? fileName(item.name) : basename(item.name)}</span>
          </button>
        ),
      )}
    </div>
  );
}
