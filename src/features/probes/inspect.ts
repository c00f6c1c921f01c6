import { NODE_PROBES } from "../../api/probes/schema.ts";
import type { Inspector } from "../../workload/status/inspector.ts";

export const nodeProbeInspector: Inspector = { resource: NODE_PROBES, perNode: true };
