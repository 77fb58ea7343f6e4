import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getDialog, getField, getRow, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const TOOLS = ["read_file", "list_files", "write_file"].map((name) => ({
  name,
  inputSchema: { type: "object" },
  annotations: { readOnlyHint: name !== "write_file" },
}));

test("a policy shows what it changes for whom before it is saved, changed or removed", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("files", testEnvironment.fixture.add({ tools: TOOLS }));
  await workspace.api.put("/principals/ada", { groups: ["sales"] });
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/policies");
  const preview = page.getByRole("region", { name: "What this changes" });

  await getButton(page, "New policy").click();
  await getField(page, "Name").fill("readers");
  await getField(page, "Who").fill("group:sales");
  await getField(page, "Tools").fill("files__*");
  await getField(page, "Applies to").selectOption("Only the read-only tools");
  await preview
    .getByText('Nothing changes: these calls are already allowed by the policy "everyone".')
    .waitFor();
  expect(await findAxeViolations(page)).toEqual([]);
  await clickDialogButton(page, "Save policy");
  expect(await getRow(page, "readers").innerText()).toMatch(/when tool\.readOnly.*\b2 tools/s);

  await getButton(page, "everyone").click();
  await getButton(page, "Remove").click();
  await getDialog(page).getByText("Access changes for 2 of 2 people and agents.").waitFor();
  expect(await getDialog(page).locator(".access-changes").allInnerTexts()).toEqual([
    expect.stringMatching(/^ada\s+Loses 1 tool\s+files__write_file$/),
    expect.stringMatching(/^admin\s+Loses 3 tools/),
  ]);
  expect(await findAxeViolations(page)).toEqual([]);
  await clickDialogButton(page, "Remove");

  await getButton(page, "readers").click();
  expect(await getField(page, "Applies to").inputValue()).toBe("read");
  await getField(page, "Applies to").selectOption("All of these tools");
  await preview.getByText("Gains 1 tool").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);

  await getField(page, "Condition").fill("nonsense");
  await preview.getByText(/^No preview\./).waitFor();
  expect((await workspace.api.get("/policies/readers")).when).toBe("tool.readOnly");
});
