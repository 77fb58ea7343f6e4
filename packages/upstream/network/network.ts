import { lookup as dnsLookup } from "node:dns/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Network } from "#core/ports/network.ts";
import { SECOND } from "#util/size-limits.ts";
import { sendBuffered } from "./buffered-request.ts";
import { createGuardedFetch } from "./guarded-fetch.ts";
import { createHttpPools, type DnsLookup, resolveAddresses } from "./pools.ts";
import { isConnectionAllowed } from "./ssrf-guard.ts";
import { type HttpSender, HttpTransfer, type OutboundRequest, type ResponseHandler } from "./transfer.ts";

const DNS_TIMEOUT_MS = 5 * SECOND;

/** The HTTP client for upstream requests. Every method applies the same SSRF guard. */
export interface GuardedNetwork extends Network {
  send: HttpSender;
  /** Streams the response to `responseHandler`. */
  stream(request: OutboundRequest, responseHandler: ResponseHandler): HttpTransfer;
  closeIdleConnections(): void;
  close(): Promise<void>;
}

export function createNetwork({
  lookup = lookupWithSystemResolver,
}: {
  lookup?: DnsLookup;
} = {}): GuardedNetwork {
  const pools = createHttpPools(lookup);

  const send: HttpSender = (request, signal) => sendBuffered(pools, request, signal);

  return {
    async isUrlAllowed(urlText, privateHosts) {
      const url = URL.parse(urlText);
      if (url === null) return false;

      const lookupTimeout = sleep(DNS_TIMEOUT_MS, [], { ref: false });
      const addresses = await Promise.race([resolveAddresses(url, lookup), lookupTimeout]).catch(() => []);
      return addresses.every((address) => isConnectionAllowed(url, address, privateHosts));
    },

    createFetch: (privateHosts, limits) => createGuardedFetch(send, privateHosts, limits),
    send,
    stream: (request, responseHandler) => new HttpTransfer(pools, request, responseHandler),
    closeIdleConnections: pools.closeIdleConnections,
    close: pools.close,
  };
}

async function lookupWithSystemResolver(hostname: string): Promise<string[]> {
  const dnsRecords = await dnsLookup(hostname, { all: true });
  return dnsRecords.map(({ address }) => address);
}
