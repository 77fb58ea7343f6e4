import { globSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

test("docs/storage.md lists exactly the item kinds that the code declares", () => {
  const sources = globSync("packages/**/*.ts");
  const code = sources.map((file) => readFileSync(file, "utf8")).join("\n");
  const declaredKinds = [
    ...code.matchAll(/= \w*(?:item|document)Kind<.*>\(\s*(?:"\w+",\s+)?"([\w-]+)",?\s*\)/gi),
  ].map(([, kind]) => kind);
  const documentedKinds = [...readFileSync("docs/storage.md", "utf8").matchAll(/^\| `([\w-]+)`/gm)].map(
    ([, kind]) => kind,
  );

  expect(documentedKinds.sort()).toEqual([...declaredKinds, "snapshot"].sort());
});
