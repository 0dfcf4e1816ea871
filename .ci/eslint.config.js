import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["target", "**/dist"] },
  js.configs.recommended,
  { files: ["**/*.ts"], extends: typescript.configs.recommended },
  { files: ["frontends/web/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["frontends/web/**"], languageOptions: { globals: globals.node } },
);
