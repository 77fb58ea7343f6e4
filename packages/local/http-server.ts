import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Server, type Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import type { RequestBindings } from "#core/gateway.ts";
import { RequestError } from "#util/errors.ts";
import { MINUTE, SECOND, SIZE_LIMITS } from "#util/size-limits.ts";

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[?::1\]?)(?::\d+)?$/i;

/** Limits how long a client that reads slowly holds a share of the result budget: 5 MB at 17 KB/s. */
const DRAIN_TIMEOUT_MS = 5 * MINUTE;

type RequestHandler = (request: Request, bindings: RequestBindings) => Response | Promise<Response>;

export interface HttpServer {
  /** The listening origin, as a client on this machine would address it. */
  origin: string;
  /** Requests are queued until this is called. */
  serve(handleRequest: RequestHandler, publicUrl: string): void;
  /** Stops listening, and resolves once in-flight requests have completed. */
  close(): Promise<void>;
}

export async function startHttpServer(host: string, port: number): Promise<HttpServer> {
  const server = createServer({
    headersTimeout: 20 * SECOND,
    requestTimeout: 30 * SECOND,
    connectionsCheckingInterval: 2 * SECOND,
    // Longer than the idle timeout of common proxies, so that the proxy closes the connection first.
    keepAliveTimeout: 65 * SECOND,
  });
  // No request is processed for longer than this.
  server.setTimeout((SIZE_LIMITS.callSeconds + 30) * SECOND);

  await once(server.listen(port, host), "listening").catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === "EADDRINUSE" ? "the port is in use. Choose another with --port" : error.code;
    throw new Error(`Cannot listen on ${host}:${port}: ${cause}.`);
  });

  // Node does not treat a connection that has sent nothing as idle, and `close` stops its timeout.
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));

  const queuedRequests: [IncomingMessage, ServerResponse][] = [];
  const queueRequest = (incoming: IncomingMessage, outgoing: ServerResponse): number =>
    queuedRequests.push([incoming, outgoing]);
  server.on("request", queueRequest);

  const address = server.address();
  const urlHost = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host.includes(":") ? `[${host}]` : host;
  let inFlightCount = 0;

  function waitUntil(task: Promise<void>): void {
    inFlightCount += 1;
    void task.then(() => {
      inFlightCount -= 1;
    });
  }

  return {
    origin: `http://${urlHost}:${typeof address === "object" ? address?.port : port}`,

    serve(handleRequest, publicUrl) {
      const { hostname } = new URL(publicUrl);
      // DNS rebinding protection: a site can resolve its name to 127.0.0.1, but cannot set the Host header.
      const isAllowedHost = (header = ""): boolean =>
        LOOPBACK.test(header) || header.replace(/:\d+$/, "").toLowerCase() === hostname;
      const shouldCheckHost = LOOPBACK.test(host);

      const listener = getRequestListener(async (request, { incoming, outgoing }) => {
        if (shouldCheckHost && !isAllowedHost(incoming.headers.host)) return createForbiddenHostResponse();

        inFlightCount += 1;
        try {
          return await handleRequest(request, {
            getHeader: (name) => incoming.headers[name.toLowerCase()]?.toString(),
            readBody: (maxBytes) => readBody(incoming, maxBytes),
            waitUntil,
            waitForDrain: () => waitForDrain(outgoing),
            onDisconnect: (onDisconnected) =>
              outgoing.destroyed
                ? onDisconnected()
                : outgoing.once("close", () => outgoing.writableEnded || onDisconnected()),
          });
        } finally {
          inFlightCount -= 1;
          // A started response is inactive for this long only if the client has stopped reading.
          outgoing.setTimeout(30 * SECOND);
        }
      });

      server.off("request", queueRequest).on("request", listener);
      for (const [incoming, outgoing] of queuedRequests.splice(0)) void listener(incoming, outgoing);
    },

    async close() {
      for (const [incoming] of queuedRequests) incoming.destroy();
      let isOpen = true;
      // `http.Server.close` drops idle connections, including those whose response is still being flushed.
      Server.prototype.close.call(server, () => {
        isOpen = false;
      });
      // A client that keeps its connection busy receives `Connection: close` with its next response.
      server.prependListener("request", (_, outgoing: ServerResponse) =>
        outgoing.setHeader("Connection", "close"),
      );

      while (isOpen || inFlightCount > 0) {
        if ([...sockets].every((socket) => socket.writableLength === 0)) server.closeIdleConnections();
        for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
        await sleep(10);
      }
      server.close();
    },
  };
}

function waitForDrain(outgoing: Writable): Promise<void> {
  return new Promise((resolve) => {
    if (outgoing.destroyed) return resolve();

    const timer = setTimeout(() => {
      outgoing.destroy();
      onDrained();
    }, DRAIN_TIMEOUT_MS).unref();
    const onDrained = (): void => {
      clearTimeout(timer);
      outgoing.off("drain", onDrained).off("close", onDrained);
      resolve();
    };
    // A response that has ended emits `close` instead of `drain`.
    outgoing.on("drain", onDrained).on("close", onDrained);
  });
}

function readBody(
  incoming: Readable & Pick<IncomingMessage, "headers">,
  maxBytes: number,
): Promise<Uint8Array | undefined> {
  return new Promise((resolve, reject) => {
    const rejectIncompleteBody = (): void =>
      reject(new RequestError("invalid", "The connection closed before the request body was complete."));
    if (Number(incoming.headers["content-length"]) > maxBytes) return resolve(undefined);
    if (incoming.destroyed) return rejectIncompleteBody();

    const chunks: Buffer[] = [];
    let byteCount = 0;
    incoming.on("data", (chunk: Buffer) => {
      byteCount += chunk.length;
      if (byteCount <= maxBytes) chunks.push(chunk);
      else resolve(undefined);
    });
    incoming.on("end", () => resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
    incoming.on("error", rejectIncompleteBody);
  });
}

function createForbiddenHostResponse(): Response {
  const detail = "The Host header does not match this gateway. Behind a proxy, start it with --public-url.";
  return Response.json(
    { title: "Forbidden", status: 403, detail },
    { status: 403, headers: { "Content-Type": "application/problem+json" } },
  );
}
