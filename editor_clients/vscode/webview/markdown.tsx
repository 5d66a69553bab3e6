/**
 * Markdown from the model, which is untrusted. Tokens become elements directly and no string is ever parsed as HTML:
 * the only address that the text can set is the `href` of a web link.
 */

import markdownIt, { type Token } from "markdown-it";
import { type ComponentChildren, h } from "preact";
import { useState } from "preact/hooks";

import { Code } from "./code";
import { Icon } from "./controls";
import { FileLink, withFileLinks } from "./links";

const parser = markdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // `main.py` is no host name

/** Blocks at the end that more text may still change, as when a paragraph turns out to continue the list before it. */
const UNSETTLED = 2;
/** Settled blocks are bundled, so that each frame of a long answer does not visit them all. */
const BUNDLE = 32;

/** Parses a growing text, only from its unsettled blocks on. */
class Blocks {
  private source = "";
  private bundles: ComponentChildren[] = [];
  private settled: ComponentChildren[] = [];

  render(text: string): ComponentChildren[] {
    if (!text.startsWith(this.source)) [this.source, this.bundles, this.settled] = ["", [], []];
    const rest = text.slice(this.source.length);
    const env: { references?: Record<string, never> } = {};
    const tokens = parser.parse(rest, env);
    // A link definition reaches across blocks, so a text that has one is parsed whole.
    if (env.references) return elements(parser.parse(text, {}));
    const starts = tokens.filter(({ level, nesting }) => level === 0 && nesting >= 0);
    const all = [...this.settled, ...elements(tokens)];
    const firstOpen = starts.at(-UNSETTLED)?.map?.[0];
    if (firstOpen && starts.length > UNSETTLED) {
      this.source += rest.split(/(?<=\n|\r(?!\n))/, firstOpen).join("");
      this.settled = all.slice(0, -UNSETTLED);
    }
    const open = all.slice(this.settled.length);
    while (this.settled.length >= BUNDLE) this.bundles.push(<div class="bundle">{this.settled.splice(0, BUNDLE)}</div>);
    return [<>{[...this.bundles]}</>, ...this.settled, ...open];
  }
}

export function Markdown({ text }: { text: string }) {
  const [blocks] = useState(() => new Blocks());
  return <div class="markdown">{blocks.render(text)}</div>;
}

function elements(tokens: Token[]): ComponentChildren[] {
  const open: { token?: Token; children: ComponentChildren[] }[] = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push({ token, children: [] });
      continue;
    }
    const closed = token.nesting < 0 ? open.pop() : undefined;
    const inLink = open.some((parent) => parent.token?.tag === "a");
    if (open.at(-2)?.token?.tag === "li") open.at(-1)?.children.push(checkbox(token));
    open.at(-1)?.children.push(closed?.token ? container(closed.token, closed.children) : leaf(token, inLink));
  }
  return open[0]?.children ?? [];
}

/** Takes the `[x]` off the start of a list item. */
function checkbox({ children }: Token): ComponentChildren {
  const [first] = children ?? [];
  const mark = first?.type === "text" && /^\[([ xX])\](?= )/.exec(first.content)?.[1];
  if (!mark) return null;
  first.content = first.content.slice(3);
  return mark === " " ? <Icon name="circle-large" label="Not done" /> : <Icon name="pass" label="Done" />;
}

function container(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.hidden) return children;
  switch (token.tag) {
    case "a":
      return link(String(token.attrGet("href")), children);
    case "ol":
      return <ol start={Number(token.attrGet("start") ?? 1)}>{children}</ol>;
    case "table":
      return (
        <div class="table">
          <table>{children}</table>
        </div>
      );
    case "td":
    case "th":
      return h(token.tag, { class: /right|center/.exec(String(token.attrGet("style")))?.[0] }, children);
    default:
      return h(token.tag, null, children);
  }
}

function leaf(token: Token, inLink: boolean): ComponentChildren {
  const { type, content } = token;
  switch (type) {
    case "inline":
      return elements(token.children ?? []);
    case "fence":
    case "code_block":
      return <Code code={content.replace(/\n$/, "")} language={token.info.trim().split(/\s/)[0]?.toLowerCase()} />;
    case "code_inline":
      return <code>{inLink ? content : <FileLink place={content}>{content}</FileLink>}</code>;
    case "image": {
      // Loading it would tell its host whatever the model put in the address.
      const label = [<Icon name="file-media" />, ` ${content || "image"}`];
      return inLink ? label : link(String(token.attrGet("src")), label);
    }
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return inLink ? content : withFileLinks(content);
  }
}

function link(address: string, children: ComponentChildren): ComponentChildren {
  if (!/^https?:\/\//i.test(address)) return <FileLink place={parser.normalizeLinkText(address)}>{children}</FileLink>;
  return (
    <a href={address} title={address}>
      {children}
    </a>
  );
}
