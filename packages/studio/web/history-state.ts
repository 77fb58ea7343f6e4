import { useState } from "preact/hooks";
import { getHistoryEntryId } from "./navigation.ts";

const MAX_STORED_VALUES = 20;

/** In memory, because `history.state` would write audit records to the browser's profile. Oldest first. */
const storedValues = new Map<string, unknown>();

/** Like `useState`, but each history entry has its own value, which Back and Forward restore. */
export function useHistoryState<Value>(name: string): [Value | undefined, (value: Value) => void] {
  const key = `${getHistoryEntryId()} ${name}`;
  const [, setWriteCount] = useState(0);

  function setValue(value: Value): void {
    storedValues.delete(key);
    storedValues.set(key, value);
    for (const oldKey of [...storedValues.keys()].slice(0, -MAX_STORED_VALUES)) storedValues.delete(oldKey);
    setWriteCount((count) => count + 1);
  }

  return [storedValues.get(key) as Value | undefined, setValue];
}
