import js from "@eslint/js";
import globals from "globals";

const DASHBOARD = "runtime/dashboard/assets/**";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { ignores: [DASHBOARD], languageOptions: { globals: globals.node } },
  // The browser test has functions that run in the page.
  { files: [DASHBOARD, "src/dashboard.js"], languageOptions: { globals: globals.browser } },
];
