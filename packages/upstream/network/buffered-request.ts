import { createCancelledError } from "./errors.ts";
import type { HttpPools } from "./pools.ts";
import { ReadThrottle } from "./read-throttle.ts";
import { type BufferedResponse, HttpTransfer, type OutboundRequest } from "./transfer.ts";

/** Implements `HttpSender`. The reservation of a large body passes to `request.call`. */
export function sendBuffered(
  pools: HttpPools,
  request: OutboundRequest,
  signal: AbortSignal | undefined,
): Promise<BufferedResponse> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw createCancelledError(false);

    const { call } = request;
    const chunks: Buffer[] = [];
    const throttle = new ReadThrottle({ pause: () => transfer.pause(), resume: () => transfer.resume() });
    let responseHead = { status: 0, headers: {}, url: request.url };

    function releaseResources(): void {
      signal?.removeEventListener("abort", onAbort);
      throttle.endMessage();
      chunks.length = 0;
    }

    function resolveResponse(): void {
      if (call !== undefined) throttle.transferReservation(call);
      resolve({ ...responseHead, body: Buffer.concat(chunks) });
      releaseResources();
    }

    function onAbort(): void {
      transfer.stop();
      releaseResources();
      reject(createCancelledError(transfer.sent));
    }

    signal?.addEventListener("abort", onAbort);
    const transfer = new HttpTransfer(pools, request, {
      getExtensionMs: call && throttle.startRequest(call),
      onHead(receivedHead) {
        responseHead = receivedHead;
        throttle.readHead(receivedHead);
      },
      onData(chunk) {
        chunks.push(chunk);
        throttle.countBytes(chunk.length, call);
      },
      onEnd: () => throttle.runInOrder(resolveResponse),
      onFailure(failure) {
        releaseResources();
        reject(failure);
      },
    });
  });
}
