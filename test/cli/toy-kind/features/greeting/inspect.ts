import type { Inspector } from "#workload/status/inspector";
import { busy, good, viewerOf } from "#workload/status/overview";
import { GREETINGS, greetingKind } from "../../api/greeting/kind.ts";
import { greetingSource } from "./feature.ts";

const viewer = viewerOf(greetingKind, greetingSource, ({ spec, status }) => ({
  facts: [spec.words],
  progress: { done: status?.published ? 1 : 0, total: 1, label: "published" },
  verdict: status?.published ? good("Everyone can read it.") : busy("Nobody can read it yet."),
  revisions: [],
  pods: [],
}));

export const greetingInspector: Inspector = { resource: GREETINGS, viewer };
