/** Plain objects for testing plans and rules, which need no cluster and no mocks. */

import { parseGates } from "#api/gates";
import { HOLD } from "#api/rollout/keys";
import { keyOf } from "#kube/objects";
import { sameResource } from "#kube/resource";
import { slimPod } from "#workload/pod/pod";

export const NOW = Date.parse("2026-01-01T12:00:00Z");
export const LONG_AGO = "2026-01-01T00:00:00Z";

/** A view of `[resource, objects]` pairs. `answer` plays the server for live reads. */
export function viewOf(contents, answer = () => ({ code: 404, body: {} })) {
  const all = ({ resource }) => contents.flatMap(([held, objects]) => (sameResource(held, resource) ? objects : []));
  return {
    all,
    get: (source, address) => all(source).find(({ metadata }) => keyOf(metadata) === keyOf(address)),
    find: (source, index, term) => all(source).filter((object) => index(object).includes(term)),
    peek: (source, address) => all(source).find(({ metadata }) => keyOf(metadata) === keyOf(address)),
    relist: () => Number.POSITIVE_INFINITY,
    ask: (requests) => requests.map(answer),
  };
}

export function contextOf({ view = viewOf([]), gates = "", ...rest } = {}) {
  let state = 1;
  const random = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return {
    view,
    gates: parseGates(gates),
    now: NOW,
    random,
    flags: {},
    namespace: "kruise-system",
    server: { minor: 34, podResize: true, ephemeralContainers: true },
    failures: [],
    ...rest,
  };
}

export function meta(name, rest = {}) {
  return {
    name,
    namespace: "shop",
    uid: `uid-${name}`,
    resourceVersion: "1",
    generation: 1,
    creationTimestamp: LONG_AGO,
    ...rest,
  };
}

/** A cached pod that has been ready for hours, unless the options say otherwise. */
export function podOf(
  name,
  { ready = true, since = LONG_AGO, node = "node-1", phase = "Running", containers, statuses, ...metadata } = {},
) {
  const specs = containers ?? [{ name: "app", image: "web:v1" }];
  const gates = ["InPlaceUpdateReady", "KruisePodReady"];
  return slimPod({
    metadata: meta(name, metadata),
    spec: {
      nodeName: node || undefined,
      containers: specs,
      readinessGates: gates.map((conditionType) => ({ conditionType })),
    },
    status: {
      phase,
      conditions: [
        { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: since },
        ...gates.map((type) => ({ type, status: "True" })),
      ],
      containerStatuses:
        statuses ??
        specs.map(({ name: each, image, resources }) => ({
          name: each,
          image,
          imageID: `id-${image}`,
          ready,
          restartCount: 0,
          resources,
        })),
    },
  });
}

/** The marks of a workload whose Rollout `web` lets one pod go from revision `o` to `n`. */
export function heldForOnePod() {
  const release = { rollout: "web", stable: "o", revision: "n", size: 1 };
  const hold = { id: "h", style: "partition", since: LONG_AGO, ...release, own: {}, held: {} };
  return { labels: { [HOLD]: hold.id }, annotations: { [HOLD]: JSON.stringify(hold) } };
}
