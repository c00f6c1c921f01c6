import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { request } from "node:https";
import { findConnection } from "#kube/config/connection";
import { systemClock } from "#kube/time";
import { listen } from "#runtime/http/listen";

export async function writeKubeconfig(file, cluster, user = {}) {
  const contexts = [{ name: "test", context: { cluster: "test", user: "test" } }];
  await writeFile(
    file,
    JSON.stringify({
      "current-context": "test",
      contexts,
      clusters: [{ name: "test", cluster }],
      users: [{ name: "test", user }],
    }),
  );
  return file;
}

/**
 * Stands between a manager and the sandbox's API server. `requests` records what passes, and `intercept` may answer a
 * request itself by returning `[code, headers]`, or a function of the response.
 */
export async function apiProxy(layout) {
  const { server, ca, credentials } = await findConnection(
    { kubeconfig: layout.state("manager.kubeconfig") },
    {},
    systemClock,
  );
  const { cert, key } = await credentials(false);
  const proxy = { requests: [], intercept: () => undefined };
  const http = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const seen = { method, url, at: performance.now() };
    proxy.requests.push(seen);
    outgoing.on("close", () => (seen.abandoned = !seen.answered));
    const answer = proxy.intercept(seen, outgoing);
    if (typeof answer === "function") return answer(outgoing);
    if (answer) return outgoing.writeHead(...answer).end("{}");
    const { host: _, ...forwarded } = headers;
    const upstream = request(server + url, { method, headers: forwarded, ca, cert, key }, (reply) => {
      seen.answered = true;
      outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on("data", (chunk) => (seen.expired ||= chunk.includes('"code":410')));
      reply.on("error", () => outgoing.destroy()).pipe(outgoing);
    });
    outgoing.on("close", () => outgoing.writableFinished || upstream.destroy());
    incoming.on("data", (chunk) => (seen.body = (seen.body ?? "") + chunk));
    return incoming.pipe(upstream.on("error", () => outgoing.destroy()));
  });
  const listening = await listen(http, { host: "127.0.0.1", port: 0 });
  proxy.kubeconfig = await writeKubeconfig(layout.state(`proxy-${listening.port}`), {
    server: `http://127.0.0.1:${listening.port}`,
  });
  proxy.close = () => {
    http.closeAllConnections();
    return listening.close();
  };
  return proxy;
}
