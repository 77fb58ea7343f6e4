import { createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import { formatRelativeTime } from "#studio/web/format.ts";

const TIME_OPTIONS = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const DATE_OPTIONS = { month: "short", day: "numeric" } as const;

/** The browser's time zone, such as `America/Los_Angeles`. */
export const LOCAL_TIME_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The time zone that the enclosing page names. */
export const TimeZoneContext = createContext(LOCAL_TIME_ZONE);

function createFormatters(timeZone: string): Record<"dateTime" | "full", Intl.DateTimeFormat> {
  const options = { ...DATE_OPTIONS, ...TIME_OPTIONS, timeZone };
  return {
    dateTime: new Intl.DateTimeFormat(undefined, options),
    full: new Intl.DateTimeFormat(undefined, { ...options, year: "numeric", timeZoneName: "short" }),
  };
}

const LOCAL_FORMATTERS = createFormatters(LOCAL_TIME_ZONE);
const UTC_FORMATTERS = createFormatters("UTC");

/** Renders the ISO 8601 timestamp `at` in the page's time zone, or as a relative time without `format`. */
export function Timestamp({ at, format }: { at: string; format?: keyof typeof LOCAL_FORMATTERS }): VNode {
  const formatters = useContext(TimeZoneContext) === "UTC" ? UTC_FORMATTERS : LOCAL_FORMATTERS;
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return <span>Invalid time</span>;

  const isOtherYear = date.getFullYear() !== new Date().getFullYear();
  return (
    <time dateTime={at} title={formatters.full.format(date)}>
      {format === undefined
        ? formatRelativeTime(at)
        : formatters[format === "dateTime" && isOtherYear ? "full" : format].format(date)}
    </time>
  );
}
