root: true
extends: eslint:recommended
env: {browser: true, es6: true}
parserOptions: {ecmaVersion: 2019}
rules:
  # The files share one scope, whose names tsc checks.
  no-undef: "off"
  eqeqeq: error
  no-var: error
  prefer-const: error
  semi: error
  quotes: [error, double]
  max-len: [error, 110]
  # Recorded text must never be parsed.
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
    - {object: document, property: write}
