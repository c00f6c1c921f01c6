/** An API server in memory. `test/cluster/manager/conformance.test.ts` holds it to the behaviour of the real one. */
import { fromStored, toStored } from "#api/kind";
import { ApiError } from "#kube/errors";
import { randomSuffix } from "#kube/hash";
import * as builtin from "#kube/resource";
import { selectorText } from "#kube/selector";
import { admit, PHASES } from "./admission.ts";
import { denial } from "./authorization.ts";
import { applyPatch } from "./patches.ts";
import { selection } from "./selection.ts";
import { idOf, Store, wireCopy } from "./store.ts";
import { forCreate, forDelete, forUpdate, mayVanish, refusal } from "./writes.ts";

const { resource: declare, apiVersionOf } = builtin;
const BUILT_IN = [
  ...["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"].map((kind) =>
    declare("apps/v1", kind, `${kind.toLowerCase()}s`),
  ),
  ...["ConfigMap", "Secret", "Service", "ReplicationController"].map((kind) =>
    declare("v1", kind, `${kind.toLowerCase()}s`),
  ),
  declare("networking.k8s.io/v1", "Ingress", "ingresses"),
  declare("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"),
  declare("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
  declare("batch/v1", "Job", "jobs"),
  declare("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", "Cluster"),
  declare("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
  ...Object.values(builtin).filter((value) => value.plural),
];
const PATH =
  /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:\/namespaces\/([^/]+)(?=\/(?!status$|finalize$)))?(?:\/([^/]+))?(?:\/([^/]+))?(?:\/([^/]+))?$/;

export class MemoryServer {
  store = new Store();
  /** Resolves with a review's response, or with undefined if no replica answers. */
  callWebhook = () => Promise.resolve(undefined);
  /** The ids of resources whose CRD is missing, and of those that Trimtab may not read. */
  uninstalled = new Set();
  denied = new Set();
  #serial = 0;
  #pages = new Map();

  constructor({ clock, random, kinds = [] }) {
    Object.assign(this, { clock, random });
    this.kinds = new Map(kinds.map((kind) => [idOf(kind.resource), kind]));
    this.resources = new Map(
      [...BUILT_IN, ...kinds.map(({ resource }) => resource)].map((resource) => [idOf(resource), resource]),
    );
  }

  #parse(path) {
    const [, group = "", version, namespace, plural, name, subresource] = PATH.exec(path) ?? [];
    const resource = this.uninstalled.has(idOf({ group, plural }))
      ? undefined
      : this.resources.get(idOf({ group, plural }));
    const kind = resource?.version === version ? undefined : this.kinds.get(idOf({ group, plural }));
    const shown = (object) => (kind && object ? wireCopy(fromStored(kind, version, object)) : object);
    const stored = (object) => (kind ? wireCopy(toStored(kind, version, object)) : object);
    return {
      group,
      version,
      namespace,
      plural,
      name: name && decodeURIComponent(name),
      subresource,
      resource,
      shown,
      stored,
    };
  }

  /** Throws a 403 unless the account's roles allow the request. */
  authorize(request, account) {
    const call = { ...this.#parse(request.path), ...request };
    const revoked =
      this.denied.has(idOf(call)) && !(this.listsAll && call.method === "GET" && !call.name && !call.query?.watch);
    const message = denial(call, account, revoked);
    if (!message) return;
    if (!revoked) this.onForbidden?.(message);
    throw refusal(403, "Forbidden", message);
  }

  /** Answers one request as the user `by`. */
  async handle(request, by, account = by) {
    try {
      this.authorize(request, account);
      const deadline = request.query?.timeout && this.clock.now() + Number.parseInt(request.query.timeout, 10);
      const call = Object.assign(this.#parse(request.path), request, { body: wireCopy(request.body), by, deadline });
      const body = await this.#route(call);
      return { code: request.method === "POST" ? 201 : 200, body };
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return { code: error.code, body: error.status, retryAfterSeconds: error.status.details?.retryAfterSeconds };
    }
  }

  #route(call) {
    const { method, path, resource, name, subresource } = call;
    if (path === "/version") return { major: "1", minor: "34" };
    if (!call.plural && call.version) return this.#discovery(call);
    if (!resource) throw refusal(404, "NotFound", "the server could not find the requested resource");
    if (method === "GET") return name ? this.#view(call, this.#existing(call)) : this.#list(call);
    // Every user but Trimtab's own accounts is an administrator.
    if (resource.kind === "SubjectAccessReview") return { ...call.body, status: { allowed: true } };
    if (method === "POST") return subresource === "eviction" ? this.#delete(call) : this.#create(call);
    return method === "DELETE" ? this.#delete(call) : this.#update(call);
  }

  #discovery({ group, version }) {
    const served = [...this.resources.values()].filter(
      (resource) => resource.group === group && (resource.version === version || this.kinds.has(idOf(resource))),
    );
    const entries = served.map(({ plural, kind, namespaced }) => ({ name: plural, kind, namespaced }));
    return {
      resources:
        group === ""
          ? [...entries, ...["pods/resize", "pods/ephemeralcontainers"].map((name) => ({ name, kind: "Pod" }))]
          : entries,
    };
  }

  #existing(call) {
    const object = this.store.get(call.resource, call);
    if (!object) throw refusal(404, "NotFound", `${call.plural} "${call.name}" not found`, call.name);
    return object;
  }

  #view({ subresource, shown }, object) {
    if (subresource !== "scale") return shown(object);
    const { metadata, spec, status } = object;
    return {
      kind: "Scale",
      metadata,
      spec: { replicas: spec.replicas },
      status: { replicas: status?.replicas ?? 0, selector: selectorText(spec.selector) },
    };
  }

  #list({ resource, namespace, query = {}, shown }) {
    const read = () => {
      const { items, version } = query.resourceVersion
        ? this.store.listBehind(resource, BigInt(query.resourceVersion))
        : { items: this.store.list(resource), version: this.store.version };
      return { items: items.filter(selection(namespace, query)), version };
    };
    const rest = this.#pages.get(query.continue) ?? read();
    const limit = Number(query.limit ?? Number.POSITIVE_INFINITY);
    const next = rest.items.length > limit ? `page-${++this.#serial}` : undefined;
    if (next) this.#pages.set(next, { ...rest, items: rest.items.slice(limit) });
    return {
      metadata: { resourceVersion: String(rest.version), continue: next },
      items: rest.items.slice(0, limit).map(shown),
    };
  }

  #admit(call, operation, object, oldObject, phase) {
    const { group, version, plural, subresource, namespace, name, query, body, by } = call;
    const resource = { group, version, resource: plural };
    const dryRun = query?.dryRun === "All" || (operation === "DELETE" && !!body?.dryRun);
    const kind = { group, version, kind: call.resource.kind };
    const request = {
      uid: `review-${++this.#serial}`,
      operation,
      kind,
      resource,
      subResource: subresource,
      namespace,
      name: name ?? object?.metadata.name,
      userInfo: { username: by },
      options: { fieldManager: query?.fieldManager },
      object,
      oldObject,
      dryRun,
    };
    // A scenario may play an admission policy of the cluster, which throws to refuse.
    if (phase === PHASES.validating) this.policy?.(request);
    return admit(this, request, phase && [phase]);
  }

  #commit(call, old, next) {
    if (this.clock.now() > call.deadline) throw refusal(504, "Timeout", "request did not complete within its timeout");
    if (call.method !== "DELETE") this.validate?.(call.resource, next, old);
    const dryRun = call.query?.dryRun === "All" || call.body?.dryRun || call.body?.deleteOptions?.dryRun;
    return this.#view(
      call,
      dryRun ? next : this.store.write(call.resource, old, mayVanish(next) ? undefined : next, call.by),
    );
  }

  async #create(call) {
    const { resource, namespace, body } = call;
    const envelope = { apiVersion: apiVersionOf(call), kind: resource.kind };
    const draft = call.stored(
      await this.#admit(
        call,
        "CREATE",
        { ...envelope, ...body, metadata: { ...body.metadata, namespace } },
        undefined,
        PHASES.mutating,
      ),
    );
    const name = draft.metadata.name ?? draft.metadata.generateName + randomSuffix(this.random);
    const next = forCreate(resource, draft, { name, uid: `uid-${++this.#serial}`, now: this.clock.now() });
    await this.#admit(call, "CREATE", call.shown(next), undefined, PHASES.validating);
    if (this.store.get(resource, { namespace, name }))
      throw refusal(409, "AlreadyExists", `${call.plural} "${name}" already exists`, name);
    const status = this.kinds.get(idOf(resource))?.versions.find((each) => each.name === resource.version)
      .fields.status;
    return this.#commit(call, undefined, status?.default ? { ...next, status: status.default } : next);
  }

  /** As in the real server, a write whose object changed while its webhooks ran starts again. */
  async #update(call) {
    const { resource, subresource, method, body, contentType } = call;
    for (;;) {
      const old = this.#existing(call);
      const before = this.#view(call, old);
      const asked = method === "PUT" ? body : applyPatch(before, body, contentType);
      const written = await this.#admit(call, "UPDATE", asked, before, PHASES.mutating);
      if (this.store.get(resource, call) !== old) continue;
      const scaled = subresource === "scale" && {
        ...old,
        metadata: written.metadata,
        spec: { ...old.spec, replicas: written.spec.replicas },
      };
      const next = forUpdate(
        resource,
        old,
        scaled || call.stored(written),
        subresource,
        this.kinds.has(idOf(resource)),
      );
      await this.#admit(call, "UPDATE", this.#view(call, next), before, PHASES.validating);
      if (this.store.get(resource, call) === old) return this.#commit(call, old, next);
    }
  }

  async #delete(call) {
    const { resource, subresource, body = {} } = call;
    if (subresource) await this.#admit(call, "CREATE", body);
    for (;;) {
      const old = this.#existing(call);
      const next = forDelete(resource, old, (subresource ? body.deleteOptions : body) ?? {}, this.clock.now());
      if (!subresource) await this.#admit(call, "DELETE", null, call.shown(old));
      if (this.store.get(resource, call) === old) return this.#commit(call, old, next);
    }
  }

  /** Calls back with each event from the requested version on, and returns the function that ends the watch. */
  watch({ path, query }, onEvent, account) {
    this.authorize({ method: "GET", path, query }, account);
    const { resource, namespace, shown } = this.#parse(path);
    if (!resource) throw refusal(404, "NotFound", "the server could not find the requested resource");
    const [id, selected, from] = [idOf(resource), selection(namespace, query), BigInt(query.resourceVersion)];
    const listener = (change) => {
      const [was, is] = change.id === id ? [selected(change.old), selected(change.next)] : [];
      if (was || is) onEvent({ type: was && is ? "MODIFIED" : is ? "ADDED" : "DELETED", object: shown(change.object) });
    };
    if (from < this.store.compacted)
      onEvent({ type: "ERROR", object: { code: 410, reason: "Expired", message: "too old resource version" } });
    else {
      for (const change of this.store.log) if (change.version > from) listener(change);
      this.store.listeners.add(listener);
    }
    return () => this.store.listeners.delete(listener);
  }

  /** A transport with no delay and no faults. */
  transport(by) {
    return {
      send: (request) => this.handle(request, by),
      stream: (request, onLine, signal) =>
        new Promise((resolve, reject) => {
          const stop = this.watch(request, (event) => void Promise.resolve(event).then(onLine).catch(reject));
          signal.addEventListener("abort", () => {
            stop();
            resolve();
          });
        }),
    };
  }
}
