import js from "@eslint/js";
import globals from "globals";

// Everything a world holds was written by its players, so nothing may reach the page as markup.
const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "write"];

export default [
  js.configs.recommended,
  {
    files: ["static/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "max-lines": ["error", 500],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({ property, message: "Build nodes with el() from dom.js." })),
      ],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
