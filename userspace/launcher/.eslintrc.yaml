root: true
extends: eslint:recommended
env: {node: true, es6: true}
parserOptions: {ecmaVersion: 2019, sourceType: module}
globals: {command: readonly}
rules:
  eqeqeq: error
  no-var: error
  prefer-const: error
  semi: error
  quotes: [error, double]
  max-len: [error, 110]
