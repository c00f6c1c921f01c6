import { malformedIn } from "#api/metadata-fields";
import { describeProblem } from "#kube/problem";
import type { Cache } from "#runtime/cache/cache";
import type { EventRecorder } from "#runtime/telemetry/events";

const REMEMBERED = 4096;

/** Puts a warning on every cached object, of any kind, that gets a label or annotation which cannot be read. */
export function reportMalformed(cache: Cache, events: EventRecorder, signal: AbortSignal): void {
  // Several watches may hold one object.
  const reported = new Set<string>();
  cache.listen((resource, old, object) => {
    const before = old?.metadata.uid === object.metadata.uid ? old.metadata : undefined;
    for (const message of malformedIn(resource.kind, object.metadata, before).map(describeProblem)) {
      const identity = `${object.metadata.uid} ${object.metadata.resourceVersion} ${message}`;
      if (reported.has(identity)) continue;
      if (reported.size >= REMEMBERED) reported.clear();
      reported.add(identity);
      events.emit("kruise-manager", { resource, object }, { type: "Warning", reason: "MalformedMetadata", message });
    }
  }, signal);
}
