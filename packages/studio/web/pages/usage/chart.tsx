import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { UsageView } from "#admin/routes/usage.ts";
import { formatCompact, formatNumber } from "#studio/web/format.ts";

const MAX_AXIS_LABELS = 5;
const DAY_FORMAT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const MONTH_FORMAT = new Intl.DateTimeFormat(undefined, { month: "short", year: "numeric", timeZone: "UTC" });

/** In stacking order, bottom first. */
const SERIES = [
  { id: "calls", label: "Succeeded", getValue: ({ succeeded }: UsageView) => succeeded },
  { id: "errors", label: "Failed", getValue: ({ errors }: UsageView) => errors },
  {
    id: "other",
    label: "Other",
    getValue: ({ calls, succeeded, errors }: UsageView) => calls - succeeded - errors,
  },
  { id: "refused", label: "Rejected", getValue: ({ refused }: UsageView) => refused },
];

/** A stacked bar chart of calls per item of `days`, which are ISO dates or months. The legend shows the hovered or focused day's counts, or else the totals. */
export function DailyCallsChart({ days, usage }: { days: string[]; usage: UsageView[] }): VNode {
  const [selectedDay, setSelectedDay] = useState<string | undefined>(undefined);
  const step = Math.ceil(days.length / MAX_AXIS_LABELS);

  const sumSeries = (series: (typeof SERIES)[number], day: string | undefined): number =>
    usage
      .filter(({ key }) => key.startsWith(day ?? ""))
      .reduce((sum, item) => sum + series.getValue(item), 0);
  const axisMax = getAxisMax(
    Math.max(...days.map((day) => SERIES.reduce((sum, series) => sum + sumSeries(series, day), 0))),
  );

  const tabStopDay = days.find((day) => day === selectedDay) ?? days.at(-1);

  return (
    <div class="card-body chart">
      <div class="row chart-legend">
        {SERIES.map((series) => (
          <span key={series.id}>
            <i class={`series-${series.id}`} />
            {series.label} <strong>{formatNumber(sumSeries(series, selectedDay))}</strong>
          </span>
        ))}
        <span class="align-end">
          {selectedDay ? `${formatDay(selectedDay)}, UTC` : `By UTC ${isMonth(days[0]) ? "month" : "day"}`}
        </span>
      </div>

      <div class="chart-scale" aria-hidden="true">
        {[axisMax, axisMax / 2, 0].map((tick) => (
          <span key={tick}>{formatCompact(tick)}</span>
        ))}
      </div>
      <div
        class="chart-plot"
        onPointerLeave={(event) => event.pointerType === "touch" || setSelectedDay(undefined)}
      >
        {days.map((day) => (
          <div
            key={day}
            class={day === selectedDay ? "selected" : undefined}
            role="img"
            aria-label={`${formatDay(day)}: ${SERIES.map((series) => `${sumSeries(series, day)} ${series.label}`).join(", ")}`}
            tabIndex={day === tabStopDay ? 0 : -1}
            onPointerEnter={() => setSelectedDay(day)}
            onFocus={() => setSelectedDay(day)}
            onBlur={() => setSelectedDay(undefined)}
            onKeyDown={(event) => moveFocus(event, event.currentTarget)}
          >
            {SERIES.filter((series) => sumSeries(series, day) > 0).map((series) => (
              <i
                key={series.id}
                class={`series-${series.id}`}
                style={{ height: `${(100 * sumSeries(series, day)) / axisMax}%` }}
              />
            ))}
          </div>
        ))}
      </div>

      <div class="chart-days" aria-hidden="true">
        {days.map((day, index) => (
          <span key={day}>
            {(days.length <= 7 || index % step === Math.floor(step / 2)) && formatDay(day)}
          </span>
        ))}
      </div>
    </div>
  );
}

/** The chart is one tab stop, in which the arrow keys, Home and End move between the days. */
function moveFocus(event: KeyboardEvent, bar: HTMLElement): void {
  const target = {
    ArrowLeft: bar.previousElementSibling,
    ArrowRight: bar.nextElementSibling,
    Home: bar.parentElement?.firstElementChild,
    End: bar.parentElement?.lastElementChild,
  }[event.key];
  if (!(target instanceof HTMLElement)) return;

  event.preventDefault();
  target.focus();
}

function formatDay(day: string): string {
  return (isMonth(day) ? MONTH_FORMAT : DAY_FORMAT).format(new Date(day));
}

function isMonth(key = ""): boolean {
  return key.length === "YYYY-MM".length;
}

/** Rounds `maxValue` up to an even round number, so that the axis midpoint is an integer. */
function getAxisMax(maxValue: number): number {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(maxValue / 4)));
  return Math.max(step, Math.ceil(maxValue / step) * step);
}
