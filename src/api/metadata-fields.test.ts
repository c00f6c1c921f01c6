import { expect, test } from "vitest";
import { ANNOTATION } from "./keys.ts";
import { UPDATE_STATE } from "./metadata/pod.ts";
import { METADATA_FIELDS, malformedIn } from "./metadata-fields.ts";

const [state] = UPDATE_STATE;

test("Go's nulls are absent fields, while a null that removes a label and an unknown field are kept", () => {
  const nextContainerRefMetadata = { app: { labels: { gone: null } } };
  const written = { revision: "r", lastContainerStatuses: null, nextContainerRefMetadata, future: 1 };
  expect(state.parse(JSON.stringify(written))).toEqual({ revision: "r", nextContainerRefMetadata, future: 1 });
});

test.for([
  { lastContainerStatuses: { app: { supersededImages: 7 } } },
  { lastContainerStatuses: { app: null } },
  { containerBatchesRecord: [{ containers: "app" }] },
  { nextContainerResources: { app: { limits: [] } } },
])("a wrong type at any depth is malformed: %j", (part) => {
  expect(state.parse(JSON.stringify({ revision: "r", ...part }))).toBeUndefined();
});

test("every field refuses JSON that nests 20,000 deep, and is named once", () => {
  const deep = `{"revision":"r","a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
  for (const { side, key, onlyBeside = "other" } of METADATA_FIELDS) {
    const metadata = { labels: { [onlyBeside]: "a" }, [side]: { [key]: deep } };
    expect(["Pod", "Deployment"].flatMap((kind) => malformedIn(kind, metadata))).toMatchObject([
      { field: `metadata.${side}[${key}]` },
    ]);
    expect(["Pod", "Deployment"].flatMap((kind) => malformedIn(kind, metadata, metadata))).toEqual([]);
  }
  expect(malformedIn("Pod", { annotations: { [ANNOTATION.deletionCost]: "-5", other: "{" } })).toEqual([]);
});
