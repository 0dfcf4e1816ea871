// Bundles the extension, and the web page's code as its panel.

import { build } from "esbuild";

const common = { bundle: true, outdir: "dist", target: "es2023" };
await build({
  ...common,
  entryPoints: ["src/extension.ts"],
  platform: "node",
  external: ["vscode"],
  outExtension: { ".js": ".cjs" },
});
await build({
  ...common,
  entryPoints: { main: "src/webview.ts", style: "src/theme.css", index: "../web/index.html" },
  loader: { ".html": "copy" },
});
