// Gemini CLI loads the key in its .env into its environment, which its tools would inherit. Node
// runs this first. The key can then still be read by name, but is left out of every copy.
if (/(^|\/)gemini(\.js)?$/.test(process.argv[1] || "")) {
  const hidden = ["GEMINI_API_KEY", "GOOGLE_API_KEY"].filter((name) => !(name in process.env));

  process.env = new Proxy(process.env, {
    ownKeys: (variables) => Reflect.ownKeys(variables).filter((name) => !hidden.includes(name)),
    set: (variables, name, value) => Reflect.set(variables, name, value),
  });
}
