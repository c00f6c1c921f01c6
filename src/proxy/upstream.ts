/** The connection to the real API server. Bytes pass through it unread, unlike through `kube/client/http.ts`. */
import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import type { Duplex, Readable } from "node:stream";
import { urlToHttpOptions } from "node:url";
import { callbackify } from "node:util";
import type { Connection } from "#kube/config/connection";
import { type Dial, dialer } from "#kube/config/dial";

export interface Outgoing {
  readonly method: string;
  readonly url: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: Buffer | Readable;
}

export interface Reply {
  readonly message: IncomingMessage;
  /** Set if the server has switched protocols. */
  readonly tunnel?: Duplex;
}

const HOP_BY_HOP = /^(connection|keep-alive|transfer-encoding|te|trailer|upgrade|host|expect|authorization|proxy-.*)$/;
/** Just over the API server's own limit for a request. */
export const REPLY_LIMIT = 65_000;

export function endToEnd(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

/** If the server answers without reading it all, the rest is discarded, or the client would wait to send it. */
function pipeBody(body: Readable, outgoing: ClientRequest): void {
  function discardRest(): void {
    if (body.readableEnded) return;
    body.unpipe(outgoing).resume();
    outgoing.destroy();
  }
  outgoing.on("close", discardRest).on("response", (message) => message.on("end", discardRest));
  body.on("error", (error) => outgoing.destroy(error)).pipe(outgoing);
}

class DialingAgent extends Agent {
  override createConnection(
    { dial }: RequestOptions & { dial?: Dial },
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    if (dial && done) callbackify(dial)(done);
  }
}

export class Upstream {
  private readonly agent = new DialingAgent({ keepAlive: true, keepAliveMsecs: 15_000, timeout: 30_000 });
  private dialing?: { readonly cert?: string; readonly dial: Dial };
  private readonly server: URL;
  private rejected = false;

  constructor(private readonly connection: Connection) {
    this.server = new URL(connection.server);
  }

  /** Resolves once the reply's headers have come. */
  async send({ method, url, headers, body }: Outgoing): Promise<Reply> {
    const { headers: identity, cert, key } = await this.connection.credentials(this.rejected);
    const { hostname, port } = urlToHttpOptions(this.server);
    if (!this.dialing || this.dialing.cert !== cert)
      this.dialing = { cert, dial: dialer(this.connection, { cert, key }) };
    const outgoing = request({
      // The agent keeps connections apart by `cert`.
      ...{ agent: this.agent, hostname, port, ...this.dialing },
      method,
      path: this.server.pathname.replace(/\/$/, "") + url,
      headers: { ...headers, ...identity, ...(Buffer.isBuffer(body) && { "content-length": body.length }) },
    });
    outgoing.setTimeout(REPLY_LIMIT, () => outgoing.destroy(new Error("the API server does not answer")));
    if (!body || Buffer.isBuffer(body)) outgoing.end(body);
    else pipeBody(body, outgoing);
    const reply = await new Promise<Reply>((resolve, reject) => {
      outgoing.on("error", reject).on("response", (message) => resolve({ message }));
      outgoing.on("upgrade", (message, tunnel, head) => {
        tunnel.unshift(head);
        resolve({ message, tunnel });
      });
    });
    // A watch or a shell may be silent for long.
    reply.message.socket?.setTimeout(0);
    this.rejected = reply.message.statusCode === 401;
    return reply;
  }

  close(): void {
    this.agent.destroy();
  }
}
