import { randomUUID } from "node:crypto";
import type { SandboxScript, ScriptOutcome } from "#core/ports/sandbox.ts";
import { JsonLimitError, parseJson } from "#util/json.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { encodeBigIntegers } from "./big-integers.ts";
import { type CpuClock, watchCpuTime } from "./cpu-time.ts";
import { LIMIT_MESSAGES, type MessageFromWorker, type MessageToWorker } from "./messages.ts";
import type { WorkerPool } from "./worker-pool.ts";

/**
 * How long a script may take to finish after exceeding a limit. Finishing yields its line number and keeps
 * the thread reusable.
 */
const GRACE_PERIOD_MS = 250;

/**
 * Runs `script` on a worker thread and serves its calls. If `signal` aborts, its reason becomes the failure
 * message. Rejects only if the thread could not start the script.
 */
export function superviseScript(
  workerPool: WorkerPool,
  script: SandboxScript,
  signal: AbortSignal,
  startCpuClock: CpuClock,
): Promise<ScriptOutcome> {
  const worker = workerPool.acquire();
  const bigIntPrefix = `${randomUUID()}:`;
  const logs: string[] = [];
  const callErrors = new Map<number | undefined, unknown>();
  /** By call id: the outcomes in the worker's message queue, which grows while the script is busy. */
  const pendingDeliveries = new Map<number, () => void>();
  let stopWatching: (() => void) | undefined;
  let graceTimer: NodeJS.Timeout | undefined;
  let hasEnded = false;

  function sendMessage(message: MessageToWorker): void {
    if (!hasEnded) worker.postMessage(message);
  }

  async function serveCall(id: number, name: string, args: string): Promise<void> {
    const delivery = Promise.withResolvers<void>();
    try {
      const value = await script.call(parseJson(name), args, delivery.promise);
      sendMessage({ type: "call-result", id, ok: true, json: encodeBigIntegers(value, bigIntPrefix) });
    } catch (error) {
      const fields = error instanceof Error ? { ...error, message: error.message } : {};
      const json = encodeBigIntegers(fields, bigIntPrefix);
      if (json.length <= SIZE_LIMITS.scriptOutputBytes) callErrors.set(id, error);
      sendMessage({ type: "call-result", id, ok: false, json });
    }

    if (hasEnded) delivery.resolve();
    else pendingDeliveries.set(id, delivery.resolve);
  }

  return new Promise((resolve, reject) => {
    function finishRun(workerAction: "release" | "terminate"): void {
      hasEnded = true;
      for (const resolveDelivery of pendingDeliveries.values()) resolveDelivery();
      stopWatching?.();
      clearTimeout(graceTimer);
      signal.removeEventListener("abort", onAbort);
      worker.off("message", onMessage).off("error", onError);

      if (workerAction === "release") workerPool.release(worker);
      else void worker.terminate();
    }

    function terminateScript(message: string): void {
      finishRun("terminate");
      resolve({ ok: false, message, logs });
    }

    function onAbort(): void {
      terminateScript(String(signal.reason));
    }

    function onError(error: Error): void {
      if (stopWatching === undefined) reject(error);
      terminateScript("The sandbox failed while it ran the script.");
    }

    function onMessage(message: MessageFromWorker): void {
      switch (message.type) {
        case "started":
          stopWatching = watchCpuTime(startCpuClock(worker), () => terminateScript(LIMIT_MESSAGES.cpu));
          break;
        case "log":
          logs.push(message.text);
          break;
        case "call":
          void serveCall(message.id, message.name, message.args);
          break;
        case "call-result-received":
          pendingDeliveries.get(message.id)?.();
          break;
        case "limit-exceeded":
          graceTimer = setTimeout(terminateScript, GRACE_PERIOD_MS, message.message);
          break;
        case "returned":
          finishRun("release");
          resolve(parseScriptOutcome(message.json, logs));
          break;
        case "failed": {
          const cause = callErrors.get(message.call);
          finishRun("release");
          resolve({ ok: false, message: message.message, line: message.line, cause, logs });
        }
      }
    }

    signal.addEventListener("abort", onAbort);
    worker.on("message", onMessage).on("error", onError);
    sendMessage({ type: "run", code: script.code, bigIntPrefix });
  });
}

function parseScriptOutcome(json: string, logs: string[]): ScriptOutcome {
  try {
    return { ok: true, result: parseJson(json), logs };
  } catch (error) {
    const reason = error instanceof JsonLimitError ? error.message : "It is not JSON.";
    return { ok: false, message: `The script's result cannot be returned. ${reason}`, logs };
  }
}
