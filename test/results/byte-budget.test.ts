import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { BudgetAccount, SMALL_RESULT_BYTES } from "#util/budget-account.ts";
import { type BudgetOwner, ByteBudget, type Reservation } from "#util/byte-budget.ts";

const CAPACITY_BYTES = 100;
const MAX_RESERVATION_BYTES = 8;
const LARGE_BYTES = SMALL_RESULT_BYTES + 1;
const PARAMETERS = { numRuns: 100 };

interface TrackedReservation {
  owner: BudgetOwner;
  bytes: number;
  reservation: Reservation;
  isReleased: boolean;
  /** Whether the holder has been told of the grant. */
  isNotified: boolean;
}

const ownerArbitrary = fc.record({
  workspace: fc.oneof(fc.constantFrom("a", "b"), fc.nat(30).map(String)),
  principal: fc.constantFrom("ada", "bob"),
  server: fc.constantFrom("crm", "wiki"),
});
const bytesArbitrary = fc.integer({ min: 1, max: MAX_RESERVATION_BYTES });
const stepsArbitrary = fc.array(
  fc.oneof(
    {
      weight: 5,
      arbitrary: fc.record({ type: fc.constant("reserve"), owner: ownerArbitrary, bytes: bytesArbitrary }),
    },
    { weight: 2, arbitrary: fc.record({ type: fc.constant("release"), index: fc.nat() }) },
    {
      weight: 1,
      arbitrary: fc.record({ type: fc.constant("shrink"), index: fc.nat(), bytes: bytesArbitrary }),
    },
  ),
  { maxLength: 200, size: "max" },
);

function reserve(budget: ByteBudget, owner: Partial<BudgetOwner>, bytes: number): TrackedReservation {
  const fullOwner = { workspace: "a", principal: "ada", server: "crm", ...owner };
  const reservation = budget.reserve(fullOwner, bytes, () => {
    expect(tracked).toMatchObject({ isReleased: false, isNotified: false });
    tracked.isNotified = true;
  });
  const tracked = {
    owner: fullOwner,
    bytes,
    reservation,
    isReleased: false,
    isNotified: reservation.isGranted,
  };
  return tracked;
}

function release(tracked: TrackedReservation | undefined): void {
  tracked?.reservation.release();
  if (tracked !== undefined) tracked.isReleased = true;
}

const isGranted = ({ reservation }: TrackedReservation) => reservation.isGranted;
const sumBytes = (list: TrackedReservation[]) => list.reduce((sum, { bytes }) => sum + bytes, 0);

test("any sequence of reservations and aborts stays within the capacity, blocks no idle workspace and drains", async () => {
  const property = fc.asyncProperty(stepsArbitrary, async (steps) => {
    const budget = new ByteBudget(CAPACITY_BYTES);
    const all: TrackedReservation[] = [];

    for (const step of steps) {
      const target = step.type === "reserve" ? undefined : all[step.index % all.length];
      if (step.type === "reserve") all.push(reserve(budget, step.owner, step.bytes));
      else if (step.type === "release") release(target);
      else if (target?.reservation.isGranted) {
        target.bytes = Math.min(target.bytes, step.bytes);
        target.reservation.shrink(step.bytes);
      }

      const holders = all.filter(isGranted);
      const busyWorkspaces = new Set(holders.map(({ owner }) => owner.workspace));
      const isIdleWorkspaceWaiting = all.some(
        ({ owner, isReleased }) => !isReleased && !busyWorkspaces.has(owner.workspace),
      );
      expect(budget.heldBytes).toBe(sumBytes(holders));
      expect(budget.heldBytes).toBeLessThan(CAPACITY_BYTES + MAX_RESERVATION_BYTES);
      if (isIdleWorkspaceWaiting) expect(budget.heldBytes).toBeGreaterThanOrEqual(CAPACITY_BYTES);
    }

    // Only a holder that was notified finishes, so a lost grant or a deadlock leaves a reservation behind.
    for (let holder: TrackedReservation | undefined; ; release(holder)) {
      await Promise.resolve();
      holder = all.find(({ isNotified, isReleased }) => isNotified && !isReleased);
      if (holder === undefined) break;
    }
    expect(all.filter(({ isReleased }) => !isReleased)).toEqual([]);
    expect(budget.heldBytes).toBe(0);
  });
  await fc.assert(property, PARAMETERS);
});

test("workspaces get equal shares, however many reservations each has queued", async () => {
  const queueLengths = fc.array(fc.integer({ min: 10, max: 60 }), { minLength: 2, maxLength: 5 });
  const property = fc.property(queueLengths, (lengths) => {
    const budget = new ByteBudget(CAPACITY_BYTES);
    const blocker = reserve(budget, { workspace: "blocker" }, CAPACITY_BYTES);
    const queues = lengths.map((length, index) =>
      Array.from({ length }, () => reserve(budget, { workspace: String(index) }, 5)),
    );
    release(blocker);

    const grantCounts = queues.map((queue) => queue.filter(isGranted).length);
    expect(Math.min(...grantCounts)).toBeGreaterThan(0);
    expect(Math.max(...grantCounts) - Math.min(...grantCounts)).toBeLessThanOrEqual(1);
  });
  await fc.assert(property, PARAMETERS);
});

test.each([{ workspace: "b" }, { principal: "bob" }, { server: "wiki" }])(
  "holders that never finish do not block %o",
  (otherOwner) => {
    const budget = new ByteBudget(CAPACITY_BYTES);
    const stalled = Array.from({ length: 100 }, () => reserve(budget, {}, 5));

    expect(stalled.filter(isGranted)).toHaveLength(6);
    expect(isGranted(reserve(budget, otherOwner, 5))).toBe(true);
  },
);

test("a smaller reservation overtakes a larger one of the same owner", () => {
  const budget = new ByteBudget(1);
  const [holder, large, small] = [1, 5_000_000, 200_000].map((bytes) => reserve(budget, {}, bytes));
  release(holder);
  expect([large, small].map(isGranted)).toEqual([false, true]);
});

test("an account that stops waiting, on abort or at its deadline, holds nothing afterwards", async () => {
  const budget = new ByteBudget(1);
  const holder = reserve(budget, {}, 1);
  const controller = new AbortController();
  const aborted = new BudgetAccount(budget, "b", "ada", Date.now() + 60_000).acquire(
    LARGE_BYTES,
    controller.signal,
  );
  const expired = new BudgetAccount(budget, "c", "ada", Date.now()).acquire(LARGE_BYTES, undefined);
  controller.abort();

  expect(await Promise.all([aborted, expired])).toEqual([false, false]);
  release(holder);
  await setImmediate();
  expect(budget.heldBytes).toBe(0);
});

test("a disposed account releases the reservation of a call that outlived its request", async () => {
  const budget = new ByteBudget(1);
  const account = new BudgetAccount(budget, "a", "ada", Date.now() + 60_000);
  account[Symbol.dispose]();

  expect(await account.acquire(LARGE_BYTES, undefined)).toBe(true);
  expect(budget.heldBytes).toBe(0);
});
