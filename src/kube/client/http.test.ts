import { createServer } from "node:http";
import { expect, test } from "vitest";
import { meta } from "../../../test/support/unit/plans.ts";
import { PODS } from "../resource.ts";
import { systemClock } from "../time.ts";
import { Client } from "./client.ts";
import { HttpTransport } from "./http.ts";

/** A client of a server that answers with what `reply` gives: `[code, body]`. */
async function serving({ onTestFinished }, reply) {
  const sockets = new Set();
  const server = createServer((request, response) => {
    sockets.add(request.socket);
    const [code, body] = reply(new URL(request.url, "http://test").searchParams);
    request.resume().on("end", () => response.writeHead(code).end(JSON.stringify(body)));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const connection = { server: `http://127.0.0.1:${server.address().port}`, credentials: async () => ({}) };
  const transport = new HttpTransport(connection, "test");
  onTestFinished(async () => {
    await transport.close();
    server.close();
  });
  return { client: new Client(transport, systemClock), sockets };
}

const page = (number, last) => ({
  kind: "PodList",
  metadata: { resourceVersion: "7", continue: number < last ? String(number + 1) : undefined },
  items: [{ metadata: { name: `pod-${number}` } }],
});

test("deletions share connections", async (context) => {
  const { client, sockets } = await serving(context, () => [200, {}]);
  for (let i = 0; i < 10; i++) await client.delete(PODS, { metadata: meta(`pod-${i}`) });
  expect(sockets.size).toBeLessThan(3);
});

test("pages that are asked for early are each read once, and come in order", async (context) => {
  const asked = [];
  const { client } = await serving(context, (query) => {
    asked.push(Number(query.get("continue")));
    return [200, page(asked.at(-1), 19)];
  });
  const names = (await client.list(PODS)).map(({ metadata }) => metadata.name);
  expect(asked).toEqual([...Array(20).keys()]);
  expect(names).toEqual(asked.map((number) => `pod-${number}`));
});

test("a page that has expired fails the whole list", async (context) => {
  const { client } = await serving(context, (query) => (query.has("continue") ? [410, {}] : [200, page(0, 1)]));
  await expect(client.list(PODS)).rejects.toMatchObject({ code: 410 });
});
