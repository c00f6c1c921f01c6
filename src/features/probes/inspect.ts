import { NODE_PROBES } from "#api/probes/schema";
import type { Inspector } from "#workload/status/inspector";

export const nodeProbeInspector: Inspector = { resource: NODE_PROBES, perNode: true };
