import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["dist", "eslint.config.js"] },
  js.configs.recommended,
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: { eqeqeq: "error", "max-lines": ["error", 500] },
  },
];
