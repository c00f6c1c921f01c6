/** Every request that the server answers. None of them passes a path or a body on to the API server. */
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { parseUserJson } from "#kube/json";
import { VERSION } from "#kube/version";
import type { ActionRequest, Failure, Session, Target } from "../protocol.ts";
import { Actions } from "./actions/actions.ts";
import { preview } from "./actions/preview.ts";
import { failureOf, Refusal } from "./failure.ts";
import { type Guards, strictHeaders } from "./guards.ts";
import { background } from "./pages/background.ts";
import { Protection } from "./pages/protection.ts";
import { releasePage } from "./pages/release.ts";
import { workloadPage } from "./pages/workload.ts";
import { actionRequestIn, namespaceIn, targetIn } from "./requests.ts";
import type { Watches } from "./watches.ts";

export interface Settings {
  readonly readOnly: boolean;
  readonly defaultNamespace: string;
  /** The flags that the user gave, for the commands that the page shows. */
  readonly context?: string;
  readonly kubeconfig?: string;
  /** The folder with the built page. */
  readonly assets: string;
}

type App = Hono<{ Bindings: HttpBindings }>;

const LARGEST_ACTION = 4096;
const ASSETS = { "app.js": "text/javascript", "app.css": "text/css", "icon.svg": "image/svg+xml" };
const CODES: Readonly<Record<Failure["reason"], ContentfulStatusCode>> = {
  ...{ Unauthenticated: 401, Forbidden: 403, ReadOnly: 403, NotFound: 404 },
  ...{ MovedOn: 409, Refused: 400, Unreachable: 502 },
};

function api(watches: Watches, settings: Settings): App {
  const { connection, board } = watches;
  const { readOnly, defaultNamespace, context, kubeconfig } = settings;
  const onlyNamespace = connection.namespace || undefined;
  const { client, workers, signal } = connection;
  const actions = new Actions({ client, workers, signal, context, kubeconfig, readOnly });
  const protection = new Protection(watches);
  const session: Session = { version: VERSION, context: connection.context, onlyNamespace, defaultNamespace, readOnly };
  const targetOf = ({ req }: Context, fixed?: object): Target => targetIn({ ...req.query(), ...fixed }, onlyNamespace);
  const actionOf = async ({ req }: Context): Promise<ActionRequest> =>
    actionRequestIn(parseUserJson(await req.text()), onlyNamespace);
  const small = bodyLimit({
    maxSize: LARGEST_ACTION,
    onError() {
      throw new Refusal("Refused", `the body must be at most ${LARGEST_ACTION} bytes`);
    },
  });

  /** What is offered must be for the state that is shown, so the page is read between two equal offers. */
  async function withActions<Page>(target: Target, read: Parameters<typeof watches.decide<Page>>[0]): Promise<Page> {
    await watches.decide(read);
    for (let offer = await actions.offer(target, board.view); ; ) {
      const [page, after] = [await watches.decide(read), await actions.offer(target, board.view)];
      if (after.seen === offer.seen) return { ...page, ...after };
      offer = after;
    }
  }

  return new Hono<{ Bindings: HttpBindings }>()
    .get("/session", (c) => c.json(session))
    .get("/overview", async (c) => c.json(await watches.rowsSince(c.req.query("since"))))
    .get("/release", async (c) => {
      const target = targetOf(c, { kind: "rollout" });
      return c.json(watches.live(await withActions(target, (view, now) => releasePage(target, view, now))));
    })
    .get("/workload", async (c) => {
      const [target, warnings] = [targetOf(c), new Set<string>()];
      const page = await withActions(target, (view, now) => workloadPage(target, view, now, warnings));
      return c.json(watches.live(page, [...warnings]));
    })
    .get("/background", async (c) => c.json(await background(watches, targetOf(c))))
    .get("/protection", async (c) => c.json(await protection.page()))
    .post("/forecast", small, async (c) => c.json(await actions.forecast(await actionOf(c))))
    .post("/actions", small, async (c) => {
      if (readOnly) throw new Refusal("ReadOnly", "this dashboard was started with --read-only");
      return c.json(await actions.take(await actionOf(c)));
    })
    .post("/preview", async (c) => {
      const namespace = namespaceIn(c.req.query("namespace") || defaultNamespace);
      // The server discards what follows a refused 16 MiB, and needs the stream for that.
      const body = c.env.incoming.iterator({ destroyOnReturn: false });
      return c.json(await preview(connection, { body, file: c.req.query("file") || "manifest", namespace }));
    })
    .all("*", () => {
      throw new Refusal("NotFound", "the dashboard has no such route");
    });
}

export async function routes(watches: Watches, guards: Guards, settings: Settings): Promise<App> {
  const built = (name: string): Promise<string> => readFile(join(settings.assets, name), "utf8");
  const page = await built("index.html");
  const app: App = new Hono();
  app.onError((error, c) => {
    const failure = failureOf(error);
    return c.json(failure, CODES[failure.reason]);
  });
  app.use(strictHeaders, async (c, next) => {
    c.header("Cache-Control", "no-store");
    const foreignness = guards.foreignness(c);
    if (foreignness) throw new Refusal("Forbidden", foreignness);
    await next();
  });
  for (const [name, type] of Object.entries(ASSETS)) {
    const text = await built(name);
    app.get(`/assets/${name}`, (c) => c.body(text, 200, { "Content-Type": `${type}; charset=utf-8` }));
  }
  app.use("/api/*", async (c, next) => {
    if (!guards.hasSession(c))
      throw new Refusal("Unauthenticated", "open the address that `trimtab dashboard` printed");
    await next();
  });
  app.route("/api", api(watches, settings));
  app.get("*", (c) => {
    const url = new URL(c.req.url);
    const token = url.searchParams.get("token");
    url.searchParams.delete("token");
    // The token must not stay in the address bar, nor in an address that is copied from there.
    if (token !== null && (guards.exchange(c, token) || guards.hasSession(c))) return c.redirect(url.href, 303);
    // The page holds no data. A link on another site comes without the cookie, but the page's own requests have it.
    return c.html(page, guards.hasSession(c) ? 200 : 401);
  });
  return app;
}
