import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { Icon, type IconName } from "./icon.tsx";
import { LOCAL_TIME_ZONE, TimeZoneContext } from "./time.tsx";

interface PageProps {
  title: string;
  description?: ComponentChildren;
  /** The breadcrumb link to the parent page. */
  parent?: [label: string, href: string];
  /** The time zone of the page's times, dates and filters. Set it to `UTC` or `LOCAL_TIME_ZONE` if the page shows any. */
  timeZone?: string;
  badges?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, description, parent, timeZone, badges, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Toolgate`;
  }, [title]);

  return (
    <TimeZoneContext value={timeZone ?? LOCAL_TIME_ZONE}>
      <header class="page-header">
        <div>
          {parent && (
            <a class="breadcrumb" href={parent[1]}>
              <Icon name="back" />
              {parent[0]}
            </a>
          )}
          <div class="row">
            <h1>{title}</h1>
            {badges}
          </div>
          {description && <p class="muted">{description}</p>}
          {timeZone && <p class="note">Time zone: {timeZone}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </TimeZoneContext>
  );
}

interface CardProps {
  title?: string;
  description?: string;
  actions?: ComponentChildren;
  /** Adds padding, for text and forms. Tables and lists extend to the card's edges. */
  padded?: boolean;
  children: ComponentChildren;
}

export function Card({ title, description, actions, padded, children }: CardProps): VNode {
  return (
    <section class="card">
      {title && (
        <div class="card-header">
          <div>
            <h2>{title}</h2>
            {description && <p class="muted">{description}</p>}
          </div>
          {actions && <div class="row">{actions}</div>}
        </div>
      )}
      {padded ? <div class="card-body stack">{children}</div> : children}
    </section>
  );
}

interface EmptyStateProps {
  icon: IconName;
  title: string;
  action?: ComponentChildren;
  /** Text that suggests the next step. */
  children: ComponentChildren;
}

export function EmptyState({ icon, title, action, children }: EmptyStateProps): VNode {
  return (
    <div class="empty">
      <span class="tile">
        <Icon name={icon} />
      </span>
      <strong>{title}</strong>
      <p class="muted">{children}</p>
      {action}
    </div>
  );
}

export function NoResults(): VNode {
  return (
    <EmptyState icon="search" title="Nothing matches">
      Try fewer words, or clear the filters.
    </EmptyState>
  );
}
