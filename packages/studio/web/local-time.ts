const DAYS_AGO_BY_KEYWORD = new Map([
  ["today", 0],
  ["yesterday", 1],
]);
const ZONELESS_TIME_PATTERN = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?))?$/i;

/**
 * Converts a time that depends on a time zone to an instant, in the browser's zone: the API would read it as UTC.
 * Returns any other `text` unchanged, for the API to parse or reject.
 */
export function resolveLocalTime(text: string): string {
  const daysAgo = DAYS_AGO_BY_KEYWORD.get(text.trim().toLowerCase());
  if (daysAgo !== undefined) {
    const now = new Date();
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo).toISOString();
  }

  const [, date, hour = "0", minutesAndSeconds = ":00"] = ZONELESS_TIME_PATTERN.exec(text.trim()) ?? [];
  if (date === undefined) return text;

  // ECMAScript parses a date and time with no offset as local, and 30 February as a day in March.
  const time = new Date(`${date}T${hour.padStart(2, "0")}${minutesAndSeconds}`);
  if (time.getDate() !== Number(date.slice(-2)))
    throw new RangeError(`"${text}" is not a date and time that exists`);
  return time.toISOString();
}
