import fc from "fast-check";
import { expect, test } from "vitest";
import { acceptingJson, filterList, filterWatch } from "./filter.ts";

async function* inChunks(text, size) {
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

async function textOf(pieces) {
  const all = [];
  for await (const piece of pieces) all.push(Buffer.from(piece));
  return Buffer.concat(all).toString();
}

const mine = async (type, { namespace }) => (namespace === "mine" ? type : undefined);
const objectIn = (namespace, data) => ({ metadata: { namespace }, data });
const objects = fc.array(fc.tuple(fc.constantFrom("mine", "theirs"), fc.jsonValue({ stringUnit: "binary" })));

test("a list keeps exactly the subset's items and its place, however it is cut or indented", async () => {
  const property = fc.asyncProperty(
    objects,
    fc.integer({ min: 1, max: 99 }),
    fc.nat(2),
    async (given, size, indent) => {
      const items = JSON.parse(JSON.stringify(given.map((each) => objectIn(...each))));
      const metadata = { resourceVersion: "7", continue: 'a"[{' };
      const text = JSON.stringify(
        { metadata: { ...metadata, remainingItemCount: 9 }, items, kind: "List" },
        null,
        indent,
      );
      expect(JSON.parse(await textOf(filterList(inChunks(text, size), mine)))).toEqual({
        metadata,
        items: items.filter((item) => item.metadata.namespace === "mine"),
        kind: "List",
      });
    },
  );
  await fc.assert(property, { seed: 1 });
});

test("a list is read no faster than its client reads", async () => {
  let read = 0;
  async function* endless() {
    yield Buffer.from('{"items":[');
    for (; ; read++) yield Buffer.from(`${JSON.stringify(objectIn("mine", "x".repeat(1000)))},`);
  }
  const { value } = await filterList(endless(), mine).next();
  expect(value.length).toBeGreaterThan(0);
  expect(read).toBeLessThan(64);
});

test("a list that breaks off is an error, never a shorter list", async () => {
  await expect(textOf(filterList(inChunks('{"items":[{"metadata":{}}', 5), mine))).rejects.toThrow(
    "ends in the middle",
  );
});

test("a watch drops hidden events, passes bookmarks, and gives a table's columns to the first row shown", async () => {
  const table = (namespace, columnDefinitions) => ({
    kind: "Table",
    columnDefinitions,
    rows: [{ object: objectIn(namespace) }],
  });
  const bookmark = { type: "BOOKMARK", object: { metadata: { resourceVersion: "9" } } };
  const events = [
    { type: "ADDED", object: table("theirs", [{ name: "Name" }]) },
    bookmark,
    { type: "ADDED", object: table("mine") },
  ];
  const text = await textOf(filterWatch(inChunks(events.map((event) => JSON.stringify(event)).join("\n"), 7), mine));
  expect(
    text
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual([bookmark, { type: "ADDED", object: table("mine", [{ name: "Name" }]) }]);
});

test("protobuf is asked for as JSON of the same shape", () => {
  const shape = "as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
  expect(acceptingJson(`application/vnd.kubernetes.protobuf;${shape},application/cbor, */*`)).toBe(
    `application/json;${shape},application/json`,
  );
});
