import js from '@eslint/js';

const globals = ['AbortSignal', 'Buffer', 'URL', 'console', 'process', 'structuredClone'];

export default [
  js.configs.recommended,
  {
    languageOptions: {
      ecmaVersion: 2022,
      globals: Object.fromEntries(globals.map((name) => [name, 'readonly'])),
    },
    rules: {eqeqeq: 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error'},
  },
];
