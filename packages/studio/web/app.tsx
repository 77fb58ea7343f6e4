import type { VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { LinkButton } from "./components/button.tsx";
import { ErrorNotice } from "./components/notice.tsx";
import { Card, EmptyState, Page } from "./components/page.tsx";
import { currentUser, isOperator, workspace } from "./data/current-user.ts";
import { createHref, usePathSegments } from "./navigation.ts";
import { SECTIONS } from "./sections.tsx";
import { Sidebar } from "./sidebar.tsx";
import { StaleTabNotice } from "./stale-tab-notice.tsx";

export function App(): VNode {
  const [sectionId = "", name] = usePathSegments();
  const pageKey = `${sectionId}/${name}`;
  const mainRef = useRef<HTMLElement>(null);
  const renderedPageKey = useRef(pageKey);

  // Like a full page load, client-side navigation moves focus to the top, and Back restores the scroll position.
  useLayoutEffect(() => {
    if (renderedPageKey.current === pageKey) return;
    renderedPageKey.current = pageKey;
    mainRef.current?.focus({ preventScroll: true });
    scrollTo(0, history.state?.scrollY ?? 0);
  }, [pageKey]);

  return (
    <div class="shell">
      <a class="button skip-link" href="#content">
        Skip to main content
      </a>
      <Sidebar current={sectionId === "add-server" ? "servers" : sectionId} />
      <main id="content" class="stack" ref={mainRef} tabIndex={-1}>
        <StaleTabNotice />
        <PageContent key={pageKey} sectionId={sectionId} name={name} />
      </main>
    </div>
  );
}

function PageContent({ sectionId, name }: { sectionId: string; name?: string }): VNode {
  const [error, retry] = useErrorBoundary();
  if (error) return <ErrorNotice error={error} retry={retry} />;
  if (!isOperator && workspace !== currentUser.workspace) return <OtherWorkspacePage />;

  const section = SECTIONS.find(({ id }) => id === sectionId);
  if (section?.isVisible) return section.renderPage(name);

  return (
    <Page title={section === undefined ? "Page not found" : section.label}>
      <Card>
        <EmptyState
          icon={section === undefined ? "search" : "shield"}
          title={
            section === undefined
              ? "There is no page at this URL"
              : `The ${currentUser.role} role cannot access this page`
          }
          action={<LinkButton href={createHref("/")}>Go to the home page</LinkButton>}
        >
          {section === undefined ? "Check the URL." : "Ask an admin for access."}
        </EmptyState>
      </Card>
    </Page>
  );
}

/** The operator's URLs name a workspace, and anyone else who opens one may belong to another. */
function OtherWorkspacePage(): VNode {
  return (
    <Page title="Another workspace">
      <Card>
        <EmptyState
          icon="shield"
          title={`You are not signed in to ${workspace}`}
          action={<LinkButton href="/studio">Open {currentUser.workspace}</LinkButton>}
        >
          Your session is for {currentUser.workspace}. Sign out to sign in to another workspace.
        </EmptyState>
      </Card>
    </Page>
  );
}
