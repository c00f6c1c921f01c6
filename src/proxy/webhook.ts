/** Sends each admission review to a pod of the subset that owns its object. */
import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import type { TLSSocket } from "node:tls";
import { Agent, buildConnector } from "undici";
import { reviewerOf } from "#api/mesh/ownership";
import type { TableMember } from "#api/mesh/table";
import { ApiError, messageOf } from "#kube/errors";
import { isObject, type JsonObject, parseJson } from "#kube/json";
import type { AdmissionRequest } from "#runtime/admission/webhook";
import { type KeyPair, keyPair } from "#runtime/certificates/certificates";
import type { GatewayOptions } from "./gateway.ts";
import { sendStatus } from "./relay.ts";
import { readBody, refusal } from "./request.ts";

const FORWARDED = "ctrlmesh-forwarded";
/** The longest that the API server waits for a webhook. */
const TIMEOUT = 30_000;

type Peer = NonNullable<TableMember["peer"]>;

/** The operator's own, under either pair of names. */
export async function operatorCertificate(folder: string): Promise<KeyPair | undefined> {
  const read = (name: string): Promise<string | undefined> =>
    readFile(join(folder, name), "utf8").catch(() => undefined);
  return (
    keyPair(await read("tls.crt"), await read("tls.key")) ?? keyPair(await read("cert.pem"), await read("key.pem"))
  );
}

export class ReviewRouter {
  readonly server: Server;
  /** Of the certificate that it presents. */
  fingerprint?: string;
  private readonly agent: Agent;

  constructor(private readonly around: Pick<GatewayOptions, "shard" | "shaper" | "counters" | "host">) {
    const options = { keepAliveTimeout: 120_000, requestTimeout: TIMEOUT, noDelay: true };
    this.server = createServer(options, (message, response) => {
      this.route(message, response).catch((error: unknown) => {
        around.counters.review("failed");
        const status =
          error instanceof ApiError ? error : refusal(502, `no answer from the operator: ${messageOf(error)}`);
        sendStatus(response, status);
      });
    });
    // The certificate names a Service and no pod, so it is checked against the one that the pod's proxy reported.
    const connect = buildConnector({ rejectUnauthorized: false, maxCachedSessions: 0, timeout: 5000 });
    this.agent = new Agent({
      headersTimeout: TIMEOUT,
      connect: (address, callback) =>
        connect(address, (error, socket) => {
          if (error) return callback(error, null);
          const { fingerprint256 } = (socket as TLSSocket).getPeerCertificate();
          if (this.trusts(address.hostname, Number(address.port), fingerprint256)) return callback(null, socket);
          socket.destroy();
          callback(new Error(`${address.hostname} does not present the certificate of a pod of this VirtualApp`), null);
        }),
    });
  }

  present(keys: KeyPair): void {
    const { fingerprint256 } = new X509Certificate(keys.cert);
    if (fingerprint256 !== this.fingerprint) this.server.setSecureContext(keys);
    this.fingerprint = fingerprint256;
  }

  close(): Promise<void> {
    return this.agent.destroy();
  }

  private get local(): Omit<Peer, "fingerprint"> {
    return { host: "127.0.0.1", port: this.around.shard.table.configuration?.webhook?.port ?? 0 };
  }

  private trusts(host: string, port: number, fingerprint: string): boolean {
    if (host === this.local.host && port === this.local.port) return true;
    return this.around.shard.table.members.some(
      ({ peer }) => peer?.host === host && peer.port === port && peer.fingerprint === fingerprint,
    );
  }

  private async route(message: IncomingMessage, response: ServerResponse): Promise<void> {
    const { shard, shaper, counters, host } = this.around;
    const body = await readBody(message);
    const parsed = parseJson(body.toString());
    const review: JsonObject = isObject(parsed) ? parsed : {};
    const forward = (to: Omit<Peer, "fingerprint">, outcome: string): Promise<void> =>
      this.forward(message, body, to, response).then(() => counters.review(outcome));
    // Conversions, and whatever else the operator serves on this port, are this pod's own to answer.
    if (!isObject(review.request) || !isObject(review.request.resource)) return forward(this.local, "local");
    const request = review.request as unknown as AdmissionRequest;
    function answer(outcome: string, refused?: ApiError): void {
      const verdict = { uid: request.uid, allowed: !refused, status: refused?.status };
      counters.review(outcome);
      response.writeHead(200, { "content-type": "application/json" });
      response.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response: verdict }));
    }
    const { group, resource } = request.resource;
    // A review of a Namespace gives that namespace as its own.
    const namespace = group === "" && resource === "namespaces" ? undefined : request.namespace || undefined;
    const place = { group, resource, namespace };
    await shard.learn(place);
    const labels = (request.oldObject ?? request.object)?.metadata?.labels;
    const owner = message.headers[FORWARDED] ? shard.subset : reviewerOf(shard.table, shard.subset, place, labels);
    if (owner === undefined) return answer("unowned");
    if (owner === shard.subset) {
      const blocker = shaper.blockerOf(request, namespace !== undefined);
      return blocker
        ? answer("blocked", refusal(417, `TrafficPolicy ${blocker} blocks this review; see its spec.circuitBreaking`))
        : forward(this.local, "local");
    }
    const peers = shard.table.members.flatMap(({ subset, peer }) => (subset === owner && peer) || []);
    const peer = peers[Math.floor(host.random() * peers.length)];
    if (peer) return forward(peer, "forwarded");
    answer("unserved", refusal(404, `ControllerMesh: subset "${owner}" owns this object and has no ready pod`));
  }

  private async forward(
    { method = "POST", url = "/", headers }: IncomingMessage,
    body: Buffer,
    { host, port }: Omit<Peer, "fingerprint">,
    response: ServerResponse,
  ): Promise<void> {
    const { "content-type": type, accept, authorization } = headers;
    const reply = await this.agent.request({
      origin: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      path: url,
      method,
      headers: { "content-type": type, accept, authorization, [FORWARDED]: "true" },
      body: body.length > 0 ? body : undefined,
    });
    const bytes = Buffer.from(await reply.body.arrayBuffer());
    response.writeHead(reply.statusCode, { "content-type": reply.headers["content-type"] ?? "text/plain" }).end(bytes);
  }
}
