import axe from "axe-core";
import type { Page } from "playwright-core";

/** Returns the axe violations, of any impact, in the current state of `page`. */
export async function findAxeViolations(page: Page): Promise<string[]> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
  return violations.map(({ id, nodes }) => `${id} at ${nodes[0].target}`);
}
