// Lets a Python test call JavaScript. Each input line is [method, ...arguments], and each output line is its outcome.

import { createInterface } from "node:readline";

let target;

async function callMethod(method, ...args) {
  if (method !== "create") return target[method](...args);
  const [moduleName, options] = args;
  await target?.close();
  target = await (await import(`./${moduleName}.js`)).create(options);
}

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await callMethod(...JSON.parse(line)).then(
    (value) => ({ value }),
    (error) => ({ error: error.stack }),
  );
  console.log(JSON.stringify(outcome));
}
process.exit();
