import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Button } from "./components/button.tsx";
import { Notice } from "./components/notice.tsx";
import { currentUser, findOtherUser } from "./data/current-user.ts";

/** Checks the session at each focus and navigation, because this tab's requests return the new user's data. */
export function StaleTabNotice(): VNode | null {
  const [otherUser, setOtherUser] = useState<string | undefined>(undefined);

  useEffect(() => {
    // The page's own requests report an expired session or a network error.
    const checkSession = (): Promise<void> => findOtherUser().then(setOtherUser, () => undefined);
    const listeners = new AbortController();
    for (const type of ["focus", "popstate"])
      addEventListener(type, checkSession, { signal: listeners.signal });
    return () => listeners.abort();
  }, []);

  if (otherUser === undefined) return null;
  const reloadButton = (
    <Button small onClick={() => location.reload()}>
      Reload
    </Button>
  );
  return (
    <Notice tone="warning" action={reloadButton}>
      Another tab has signed in as {otherUser}. This page may show their data instead of the data of{" "}
      {currentUser.principal}, and can change nothing.
    </Notice>
  );
}
