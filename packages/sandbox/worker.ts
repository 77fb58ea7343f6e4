import { on } from "node:events";
import { parentPort } from "node:worker_threads";
import { createEngineFactory } from "./engine.ts";
import { createInterpreter } from "./interpreter.ts";
import type { MessageFromWorker, MessageToWorker } from "./messages.ts";

/** The worker thread's main loop: runs one script at a time, each in a new QuickJS instance. */
export async function serveScripts(wasm: Uint8Array): Promise<void> {
  const port = parentPort;
  if (port === null) throw new Error("serveScripts must run on a worker thread.");

  const sendMessage = (message: MessageFromWorker) => port.postMessage(message);
  const createEngine = createEngineFactory(wasm);
  let interpreter = createInterpreter(await createEngine(), sendMessage);
  let isRunning = false;

  for await (const [data] of on(port, "message")) {
    const message: MessageToWorker = data;
    if (message.type === "run") {
      isRunning = true;
      sendMessage({ type: "started" });
    }
    // A call result can arrive after its script has finished.
    if (!isRunning) continue;
    if (message.type === "call-result") sendMessage({ type: "call-result-received", id: message.id });

    const finalMessage =
      message.type === "run"
        ? interpreter.run(message.code, message.bigIntPrefix)
        : interpreter.resolveCall(message);
    if (finalMessage === undefined) continue;

    sendMessage(finalMessage);
    isRunning = false;
    interpreter = createInterpreter(await createEngine(), sendMessage);
  }
}
