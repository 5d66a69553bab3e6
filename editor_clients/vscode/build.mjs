import { copyFile } from "node:fs/promises";

import { build } from "esbuild";

const shared = { bundle: true, minify: true, outdir: "dist", logLevel: "warning" };

await Promise.all([
  build({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", target: "node20", external: ["vscode"] }),
  build({
    ...shared,
    entryPoints: { webview: "webview/main.tsx" },
    target: "chrome128",
    loader: { ".ttf": "dataurl" },
  }),
  copyFile("../../LICENSE", "LICENSE"),
]);
