/** What the operator takes for the API server. */
import { type IncomingMessage, type OutgoingHttpHeaders, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { ApiError, messageOf } from "#kube/errors";
import type { StringMap } from "#kube/objects";
import type { Host } from "#runtime/context";
import { parseBody } from "./body.ts";
import { relayCollection } from "./collections.ts";
import { type Call, decidingLabels, type Home, isReview, isWrite, lockCall, notOurs } from "./guard.ts";
import type { Identity } from "./identity.ts";
import type { Counters } from "./metrics.ts";
import { relay, sendStatus } from "./relay.ts";
import { describe, parseRequest, pathTo, type Request, readBody, refusal } from "./request.ts";
import type { Shaper } from "./shaping.ts";
import type { Shard } from "./shard.ts";
import { endToEnd, type Outgoing, REPLY_LIMIT, type Reply, type Upstream } from "./upstream.ts";

export interface GatewayOptions {
  readonly host: Host;
  readonly home: Home;
  readonly shard: Shard;
  readonly shaper: Shaper;
  readonly upstream: Upstream;
  readonly identity: Identity;
  readonly counters: Counters;
}

function agentOf(message: IncomingMessage, { table }: Shard): string | undefined {
  const given = message.headers["user-agent"];
  const override = table.configuration?.restConfigOverrides?.userAgentOrPrefix;
  return override?.endsWith("/") ? override + (given ?? "") : override || given;
}

/** One request, from its arrival to the end of its reply. */
class Exchange {
  private readonly request: Request;
  private readonly agent?: string;
  private readonly headers: OutgoingHttpHeaders;
  private read?: Promise<Buffer>;

  constructor(
    private readonly message: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly around: GatewayOptions,
    private readonly upgrades: boolean,
  ) {
    this.request = parseRequest(message.method ?? "", message.url ?? "");
    this.agent = agentOf(message, around.shard);
    this.headers = {
      ...endToEnd(message.headers),
      ...(this.agent && { "user-agent": this.agent }),
      ...(upgrades && { connection: "Upgrade", upgrade: message.headers.upgrade }),
    };
  }

  async run(): Promise<void> {
    const { request, headers, agent, response, around } = this;
    const { shard, shaper, upstream } = around;
    const { target, verb } = request;
    if (!target || isReview(target)) return this.shaped(async () => this.pass(await this.outgoing()));
    await shard.learn(target);
    if (verb === "list" || verb === "watch") {
      if (this.upgrades) throw refusal(400, "the proxy cannot filter a watch over a WebSocket");
      const done = shaper.admit(request);
      return relayCollection({ request, target, headers, agent, url: this.message.url ?? "" }, response, around, done);
    }
    const call = { request, target, headers, agent, body: (): Promise<Buffer> => this.body() };
    const lock = await lockCall(call, shard, around.home);
    if (lock) {
      const url = pathTo(lock.target) + (request.query.size > 0 ? `?${request.query.toString()}` : "");
      const code = await this.pass({ method: request.method, url, headers, body: lock.body ?? (await this.body()) });
      if (code < 300 && verb !== "get" && verb !== "delete") shard.led();
      return;
    }
    if (shard.share(target, agent, isWrite(call) ? "write" : "read") === false && target.name === undefined)
      throw notOurs(shard, target);
    // A new object is known by the name in its body.
    const name = verb === "create" && !target.name ? parseBody(await this.body())?.name : target.name;
    const labels = await decidingLabels(call, shard, upstream);
    if (isWrite(call)) return this.write(call, labels, name);
    if (!shard.visibilityOf(target, agent).sees({ namespace: target.namespace, labels })) throw notOurs(shard, target);
    return this.shaped(async () => this.pass(await this.outgoing()));
  }

  private async write({ target }: Call, labels: StringMap | undefined, name: string | undefined): Promise<void> {
    const { shard, host } = this.around;
    // The whole body first, so that a slow client cannot hold up a hand-over.
    if (!this.upgrades && target.subresource !== "proxy") await this.body();
    const outgoing = await this.outgoing();
    // A 403 and not a 429, which would make clients resend the same write without deciding again.
    if (shard.relistBarrier.bars(target.namespace))
      throw refusal(
        403,
        `ControllerMesh: ${describe(target)} has just come to this subset, whose caches must list first`,
      );
    const endless = this.upgrades || target.subresource === "proxy";
    const cut = endless ? (): void => void this.response.destroy() : undefined;
    const end = shard.begin({ place: target, labels, agent: this.agent, cut });
    if (!end) throw notOurs(shard, target);
    let unanswered = false;
    try {
      await this.shaped(async () => {
        unanswered = true;
        const reply = await this.around.upstream.send(outgoing);
        unanswered = false;
        if (!endless) end();
        return this.deliver(reply);
      }, name);
    } finally {
      // With no reply, the server may still apply the write until its own timeout, so count it as open until then.
      if (unanswered) host.clock.after(REPLY_LIMIT, end);
      else end();
    }
  }

  private body(): Promise<Buffer> {
    this.read ??= readBody(this.message);
    return this.read;
  }

  private async outgoing(): Promise<Outgoing> {
    const { method, headers, url = "" } = this.message;
    const hasBody = !this.upgrades && (headers["content-length"] ?? headers["transfer-encoding"]) !== undefined;
    const body = hasBody ? ((await this.read) ?? this.message) : undefined;
    return { method: method ?? "", url, headers: this.headers, body };
  }

  private async shaped(work: () => Promise<number>, name?: string): Promise<void> {
    const done = this.around.shaper.admit(this.request, name);
    let code = 502;
    try {
      code = await work();
    } finally {
      done(code);
    }
  }

  private async pass(outgoing: Outgoing): Promise<number> {
    return this.deliver(await this.around.upstream.send(outgoing));
  }

  private async deliver({ message, tunnel }: Reply): Promise<number> {
    const client = this.response.socket;
    if (!tunnel) await relay(message, this.response);
    else if (!client) tunnel.destroy();
    else {
      const lines = message.rawHeaders.map((text, i) => (i % 2 === 0 ? `${text}: ` : `${text}\r\n`));
      client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`);
      await Promise.allSettled([pipeline(client, tunnel), pipeline(tunnel, client)]);
    }
    return message.statusCode ?? 502;
  }
}

/** An HTTPS server, not yet listening. */
export function gateway(around: GatewayOptions): Server {
  const { identity, counters, host } = around;
  async function handle(message: IncomingMessage, response: ServerResponse, upgrades = false): Promise<void> {
    try {
      if (!identity.accepts(message.headers.authorization)) throw refusal(401, "the token is not this proxy's");
      await new Exchange(message, response, around, upgrades).run();
      counters.request("passed");
    } catch (error) {
      const known = error instanceof ApiError;
      if (!known) host.log.warn({ url: message.url, error: messageOf(error) }, "request failed");
      counters.refusal(known ? error.code : 502);
      sendStatus(response, known ? error : refusal(502, `the proxy has no answer: ${messageOf(error)}`));
    }
  }
  // Go keeps idle connections for 90 s. Closing one first would race with its next request.
  const options = { ...identity.keys, keepAliveTimeout: 120_000, noDelay: true };
  return createServer(options, (message, response) => void handle(message, response)).on(
    "upgrade",
    (message: IncomingMessage, socket: Socket, head: Buffer) => {
      socket.on("error", () => socket.destroy()).unshift(head);
      const response = new ServerResponse(message);
      response.shouldKeepAlive = false;
      response.assignSocket(socket);
      response.on("finish", () => socket.end());
      void handle(message, response, true);
    },
  );
}
