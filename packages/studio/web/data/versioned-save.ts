import { useRef } from "preact/hooks";
import { api } from "./api.ts";

/**
 * Returns `api.save` for a form that stays open. A refetch does not replace the user's input, so each save is
 * conditional on `initialVersion` or on the form's own last save, never on a version that was fetched since.
 */
export function useVersionedSave(
  initialVersion: string | undefined,
): <Result>(path: string, body: unknown) => Promise<Result> {
  const versionRef = useRef(initialVersion);
  return async <Result>(path: string, body: unknown) => {
    const { value, version } = await api.saveVersioned<Result>(path, body, versionRef.current);
    versionRef.current = version;
    return value;
  };
}
