import { once } from "node:events";
import { createServer, request } from "node:http";
import { PRIVATE_REGISTRY, REGISTRY } from "./machines.ts";

/** Serves the registry's images at a second address, to the user `puller` only. Resolves with the server. */
export async function startPrivateRegistry(password) {
  const server = createServer((incoming, outgoing) => {
    const { url, method, headers } = incoming;
    if (headers.authorization !== `Basic ${btoa(`puller:${password}`)}`)
      return void outgoing.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end();
    request(`http://${REGISTRY}${url}`, { method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    ).end();
  });
  const { hostname, port } = new URL(`http://${PRIVATE_REGISTRY}`);
  await once(server.listen(Number(port), hostname), "listening");
  return server;
}
