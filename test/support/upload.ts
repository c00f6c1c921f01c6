import { once } from "node:events";

const MIB = Buffer.alloc(2 ** 20, "#");
/** More than any buffer on the way holds, and than Hono discards by itself. */
const REST = 80;

/**
 * Posts `first` MiB, reads the reply, and then sends the rest, as a client does that is still sending when it is
 * refused. Rejects unless the server takes all of it and then answers another request on that connection.
 * `http` is `node:http` or `node:https`.
 */
export async function refusedUpload(http, options, { first = 1, chunked = false } = {}) {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  const length = chunked ? {} : { "content-length": (first + REST) * MIB.length };
  const upload = http.request({ ...options, agent, method: "POST", headers: { ...options.headers, ...length } });
  const send = (count) => Array.from({ length: count }, () => upload.write(MIB));
  const closed = once(upload, "close");
  async function exchange() {
    send(first);
    const [reply] = await once(upload, "response");
    const { socket } = reply;
    const text = (await reply.toArray()).join("");
    send(REST);
    upload.end();
    await closed;
    const [next] = await once(http.request({ ...options, agent }).end(), "response");
    if (next.socket !== socket) throw new Error("the server closed the connection while the body was being sent");
    return [reply.statusCode, text];
  }
  try {
    return (await Promise.all([exchange(), closed]))[0];
  } finally {
    agent.destroy();
  }
}
